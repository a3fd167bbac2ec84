/* Being a sandbox's owner: starting its VM from its spec, serving it, and ending it. */
#ifndef ESQ_SERVE_RUN_OWNER_H
#define ESQ_SERVE_RUN_OWNER_H

#include "sandbox/start.h"
#include "sandbox/unapplied.h"

/* From here on, SIGINT, SIGTERM and SIGHUP end the serving, or during a start the program. */
void catch_stop_signals(void);

/*
 * Serves until a signal (true) or a failure. Once the guest takes commands, tells whoever started
 * the owner in the background, and calls on_ready with the same description, unless that is NULL.
 */
bool run_owner(struct owner *owner, const struct start_options *options,
	       void (*on_ready)(const cJSON *description), struct err *err);

/* All that a program does for start_owner. A failure goes to on_failure while it has the lock. */
bool run_inherited_owner(struct start_options *options, void (*on_ready)(const cJSON *description),
			 void (*on_failure)(const struct err *err));

/* Closes a disk that stays, and writes any save. Only vm_stop may follow. */
bool finish_sandbox(struct vm *vm, enum disk_fate fate, const char *save, bool compress,
		    struct err *err);

/* The protocol promises bash. */
void warn_of_missing_bash(const char *shell);

#endif
