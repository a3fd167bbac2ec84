/* Being a sandbox's owner: starting its VM, serving it, and ending it. */
#ifndef ESQ_CMD_LIFECYCLE_RUN_OWNER_H
#define ESQ_CMD_LIFECYCLE_RUN_OWNER_H

#include "cmd/lifecycle/unapplied.h"
#include "cmd/options/save.h"
#include "sandbox/owner.h"

#define NO_PORT (-1)

struct owner_options {
	struct vm_options vm;
	int port; /* to open and announce on stdout, or NO_PORT */
	struct save_options save;
};

/* From here on, SIGINT, SIGTERM and SIGHUP end the serving, or during a start the program. */
void catch_stop_signals(void);

/* Starts the VM in the owner's directory, and serves it until a signal (true) or a failure. */
bool run_owner(struct owner *owner, const struct owner_options *owner_options, struct err *err);

/* Closes a disk that stays, and writes any save. Only sandbox_stop may follow. */
bool finish_sandbox(struct sandbox *sandbox, enum disk_fate fate, const struct save_options *save,
		    struct err *err);

/* For an owner in the background, while it has its lock: who sees that go reads the log at once. */
int log_outcome(bool served, const struct err *err);

/* The protocol promises bash. */
void warn_of_missing_bash(const char *shell);

#endif
