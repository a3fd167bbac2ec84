/* Commands past a sandbox's limit wait their turn, in the order in which they came. */
#ifndef ESQ_VM_QUEUE_H
#define ESQ_VM_QUEUE_H

#include "util/thread.h"
#include "vm/guest/process.h"

struct queue {
	struct monitor *monitor; /* guards the next two */
	unsigned running;
	struct queued *waiting;

	unsigned limit;

	/* The process that it returns must call queue_leave once, when it is over. */
	struct process *(*start)(void *context, const struct process_spec *spec, struct err *err);
	void *context;
};

/* Starts the command now, or else returns a process that does so when its turn has come. */
struct process *queue_start(struct queue *queue, const struct process_spec *spec, struct err *err);
void queue_leave(struct queue *queue);

/* Whether it could not start at once. */
bool process_was_queued(const struct process *process);

#endif
