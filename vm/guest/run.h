/* Running a command to its end, with its input and output in memory. */
#ifndef ESQ_VM_GUEST_RUN_H
#define ESQ_VM_GUEST_RUN_H

#include "util/buf.h"
#include "vm/guest/process.h"

/* Every field may be zero. */
struct run_io {
	const void *input;
	size_t input_len;
	struct buf *out; /* bound these with the spec's max_output */
	struct buf *errors;
	const int *hangup_fd; /* a socket: give up when its peer has gone */
	const int *cancel_fd; /* give up when it is readable */
	int64_t deadline; /* give up then, with no wait for the guest (util/clock.h) */

	/* Sees the output of both streams. Failing ends the command. */
	bool (*on_output)(const struct process_event *event, void *context, struct err *err);
	void *context;

	enum process_failure *failure; /* set if it could not start */
};

/* Call once process_next has returned false. Fails if the peer of hangup_fd has gone. */
bool process_wait(struct process *process, unsigned wants, const int *hangup_fd, struct err *err);

/* Takes the process; NULL stands for a start that filled err. True whatever the exit status. */
bool process_run(struct process *process, const struct run_io *io, struct process_result *result,
		 struct err *err);

/* The spec for one of the agent's tasks, with a time and an output limit. */
struct process_spec task_spec(const char *const *argv, bool has_input);

/* As process_run, but a status other than 0 is a failure, with the task's stderr as the message. */
bool task_run(struct process *task, const void *input, size_t input_len, struct buf *output,
	      struct err *err);

/* The same, with all of io but its errors. */
bool task_run_with(struct process *task, struct run_io io, struct err *err);

#endif
