/* Starting the process of a command. */
#ifndef ESQ_AGENT_SPAWN_H
#define ESQ_AGENT_SPAWN_H

#include <sys/types.h>

#include "mux/record.h"

/* The agent's ends, non-blocking; -1 for what the command does not have. */
struct spawned {
	pid_t pid;
	int in, out, errors;
	int terminal;
	int status; /* gives a struct spawn_failure, or nothing once the program runs */
};

struct spawn_failure {
	int stage; /* an enum spawn_stage */
	int error;
};

/*
 * Does not wait for the program to start, because finding it may block on a host mount. The process
 * leads a new session. False with errno set.
 */
bool spawn(const struct record *request, struct spawned *spawned);

/* Applies a record's ROWS and COLUMNS. */
void resize_terminal(int terminal, const struct record *record);

#endif
