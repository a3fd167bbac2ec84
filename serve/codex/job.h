/* One of a Codex connection's processes, from its start until it is forgotten. */
#ifndef ESQ_SERVE_CODEX_JOB_H
#define ESQ_SERVE_CODEX_JOB_H

#include "serve/codex/history.h"
#include "serve/codex/rpc.h"
#include "serve/codex/start.h"

struct codex_job {
	struct websocket *ws;
	char *id;
	struct process *process; /* NULL once it is closed */
	cJSON *start_id; /* the request that is answered once it has started; then NULL */
	bool tty, stdin_open;
	bool stillborn; /* it could not start, so it is not to be kept */
	int64_t next_seq;
	int exit_code;
	char *failure;
	struct history history;
	struct pending_read *reads;
	struct pending_write *writes;
	size_t waiting; /* how many those two are */
	struct buf write_ids; /* a queue of struct remembered_write */
};

/* Takes the process. The request is answered later. */
struct codex_job *codex_job_new(struct websocket *ws, const cJSON *request_id,
				const struct codex_start *start, struct process *process);

/* Kills the process if it still runs. */
void codex_job_free(struct codex_job *job);

/* These answer the request, now or later. False with a fault in params, and then no answer. */
bool codex_job_read(struct codex_job *job, const cJSON *request_id, struct params *params);
bool codex_job_write(struct codex_job *job, const cJSON *request_id, struct params *params);

/* Answers process/write. */
void reply_write_status(struct websocket *ws, const cJSON *request_id, const char *status);

/* Sends what is due. *arrivals counts the connection's chunks. True if there may be more. */
bool codex_job_run(struct codex_job *job, uint64_t *arrivals);

/* Fills PROCESS_POLL_FDS entries if the process is open, and returns a deadline. */
int64_t codex_job_poll_setup(struct codex_job *job, struct pollfd *fds);

#endif
