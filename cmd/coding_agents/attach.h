/* Attaches a coding agent or a shell in a sandbox to this terminal. */
#ifndef ESQ_CMD_CODING_AGENTS_ATTACH_H
#define ESQ_CMD_CODING_AGENTS_ATTACH_H

#include "cmd/lifecycle/create.h"

enum program {
	PROGRAM_AGENT,
	PROGRAM_SHELL,
};

/*
 * Starts the sandbox if need be, and stops it afterwards if it or its creation started it and
 * nobody else uses it. Returns the program's exit status, or -1 with err filled.
 */
int attach(struct client *client, enum program program, const struct creation *creation,
	   struct err *err);

/* For a running sandbox that nothing attaches to: sets up only what the creation asks for by name.
 */
bool set_up_unattached(const struct client *client, const struct creation *creation,
		       struct err *err);

#endif
