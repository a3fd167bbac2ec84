/* The process/ methods of one Codex connection. */
#ifndef ESQ_SERVE_CODEX_PROCESSES_H
#define ESQ_SERVE_CODEX_PROCESSES_H

#include "serve/codex/rpc.h"
#include "vm/vm.h"

#define CODEX_MAX_JOBS 128

/* Fill the first three, and zero the rest. */
struct codex_processes {
	struct websocket *ws;
	struct vm *vm;
	bool allow_terminals;
	struct codex_job *jobs[CODEX_MAX_JOBS]; /* oldest first */
	size_t count, turns;
	uint64_t arrivals;
	bool more; /* a job has events left over */
};

/* Kills those that still run. */
void codex_processes_release(struct codex_processes *processes);

/* name is what follows "process/". False, and no answer, if there is no such method. */
bool codex_processes_call(struct codex_processes *processes, const char *name,
			  const struct rpc_request *request);

void codex_processes_run(struct codex_processes *processes);

/* Appends up to CODEX_MAX_JOBS * PROCESS_POLL_FDS entries, and returns a deadline. */
int64_t codex_processes_poll_setup(struct codex_processes *processes, struct pollfd *fds,
				   size_t *count);

#endif
