/* A stay of an agent or a shell in a sandbox, on this terminal. */
#ifndef ESQ_CMD_ATTACH_H
#define ESQ_CMD_ATTACH_H

#include "cmd/sandbox_options.h"
#include "serve/client.h"

enum program {
	PROGRAM_AGENT,
	PROGRAM_SHELL,
};

/* Starts the sandbox if need be. Returns the program's exit status, or -1 with err filled. */
int attach(const struct client *client, enum program program, const struct args *args,
	   struct err *err);

#endif
