/*
 * The guest's task for one file call, reached through the sandbox's owner. Calls block, and give up
 * when the request's client leaves or the guest stalls.
 */
#ifndef ESQ_SERVE_GATEWAY_ENVD_FILE_TASK_H
#define ESQ_SERVE_GATEWAY_ENVD_FILE_TASK_H

#include "serve/gateway/envd/file_wire.h"
#include "serve/http/request.h"

struct file_task {
	struct request *request;
	int socket;
	int64_t deadline; /* for all waits (util/clock.h); at first none */
	struct buf unsent, received;
	struct file_answer answer; /* the latest */
};

/* Fills in the sandbox's working directory, and its user if the call names none. */
struct file_task *file_task_start(struct request *request, struct file_order call, struct err *err);

/* Ends the task, if it still runs. Accepts NULL. */
void file_task_free(struct file_task *task);
DEFINE_AUTO(file_task_free, struct file_task *)

/* Sends once enough has gathered, or at the next wait for an answer. */
bool file_task_send(struct file_task *task, const struct file_order *order, struct err *err);

/* Waits for the next answer. */
bool file_task_next(struct file_task *task, struct err *err);

/* The same for a task that may rightly be silent: at that time, the answer's type is 0. */
bool file_task_next_until(struct file_task *task, int64_t until, struct err *err);

/*
 * Replies with the JSON of the remaining answers, which must be of that type, separated by commas
 * and put between two texts.
 */
bool file_task_reply(struct file_task *task, struct request *request, enum envd_record type,
		     const char *before, const char *after, struct err *err);

#endif
