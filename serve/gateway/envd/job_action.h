/* One action on a job, done for a call into a sandbox. It blocks, on the call's thread. */
#ifndef ESQ_SERVE_GATEWAY_ENVD_JOB_ACTION_H
#define ESQ_SERVE_GATEWAY_ENVD_JOB_ACTION_H

#include "serve/http/request.h"

/* The one message of a call, in a frame if it is answered by a stream. The caller frees it. */
cJSON *read_process_call(const struct request *request, bool is_framed, struct err *err);

struct action {
	struct request *request;
	struct process *process;
	int64_t deadline; /* the call's (util/clock.h) */
	int64_t keepalive_ms;
	int pid; /* the job's */
	bool tty;
};

/*
 * Fills a zeroed action, and waits until the guest has found or started the job. With JOB_RUN the
 * call's timeout is the job's too. Errors are of the kinds that E2B gives, and EPIPE says that the
 * job takes no input.
 */
bool action_begin(struct action *action, struct request *request, struct process_spec spec,
		  struct err *err);

/*
 * For when process_next has returned false. Waits for news or until `wake`, and fails if the
 * caller has left or the deadline has passed.
 */
bool action_wait(struct action *action, unsigned wants, int64_t wake, struct err *err);

/* Turns a PROCESS_FAILED that came after the start into an error. Returns false. */
bool action_lost(const struct action *action, const struct process_event *event, struct err *err);

/* Waits for its end. */
bool action_finish(struct action *action, struct err *err);

/* The job goes on. */
void action_release(struct action *action);
#define auto_action_release action_release

#endif
