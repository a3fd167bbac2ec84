/* A struct process that runs over a machine's link. */
#ifndef ESQ_VM_GUEST_GUEST_PROCESS_H
#define ESQ_VM_GUEST_GUEST_PROCESS_H

#include "vm/guest/link.h"
#include "vm/guest/process.h"

/* Any function may be NULL. */
struct process_owner {
	/* Improves on the error of a command whose guest has gone. */
	void (*explain)(void *context, struct err *err);

	/* Called once, when the last event is taken or the process is freed. */
	void (*ended)(void *context);
	void *context;

	/* Gives a socket that becomes readable if the agent is alive, or -1. */
	int (*probe)(void *context);
};

/* Uses spec's env and cwd as they are. Free the process before the link. */
struct process *guest_process_start(struct link *link, const struct process_spec *spec,
				    const struct process_owner *owner, struct err *err);

#endif
