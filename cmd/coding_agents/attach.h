/* A stay of an agent or a shell in a sandbox, on this terminal. */
#ifndef ESQ_CMD_CODING_AGENTS_ATTACH_H
#define ESQ_CMD_CODING_AGENTS_ATTACH_H

#include "cmd/lifecycle/create.h"

enum program {
	PROGRAM_AGENT,
	PROGRAM_SHELL,
};

/*
 * Starts the sandbox if need be, and stops it afterwards if it or the order started it and nobody
 * else uses it. Returns the program's exit status, or -1 with err filled.
 */
int attach(struct client *client, enum program program, const struct order *order, struct err *err);

/* For a running sandbox that nothing attaches to: sets up only what the order asks for by name. */
bool furnish_unattached(const struct client *client, const struct order *order, struct err *err);

#endif
