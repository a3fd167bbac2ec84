/*
 * Runs esq as a user would, but in a temporary folder with a state and a config of its own. One
 * trial at a time: it changes this process's directory, and catches the signals that would end it.
 */
#ifndef ESQ_CMD_DOCTOR_TRIAL_H
#define ESQ_CMD_DOCTOR_TRIAL_H

#include "image/store.h"
#include "vm/options.h"

struct trial {
	char *dir;
	struct strlist env;
	int64_t limit_ms; /* for each command */
	struct buf input; /* the next command's stdin */
	struct buf out, log; /* the last command's stdout and stderr */
	struct strlist warnings; /* of all commands so far */
};

/* The store gives the cache and the downloads. Call trial_close even after a failure. */
bool trial_open(struct trial *trial, const struct store *store, enum accel accel, struct err *err);

/* Runs esq with those words, and fails unless it exits with that status. A signal ends it early. */
bool trial_run(struct trial *trial, const char *const *words, int status, struct err *err);

/* Removes the trial's sandboxes and its folder. */
bool trial_close(struct trial *trial, struct err *err);

/* If a signal came during the trial, it now ends this process. */
void trial_obey_signal(void);

#endif
