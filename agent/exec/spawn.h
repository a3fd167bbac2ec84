/* Starting the process of a command. */
#ifndef ESQ_AGENT_EXEC_SPAWN_H
#define ESQ_AGENT_EXEC_SPAWN_H

#include "agent/exec/launch.h"

/* The agent's ends, non-blocking; -1 for what the command does not have. */
struct spawned {
	pid_t pid;
	int in, out, errors;
	int terminal;
	int terminal_peer; /* keeps it up while the command has it closed */
	int status; /* gives a struct launch_failure, or nothing once the program runs */
};

/* Makes the pipes or the terminal, and launches the process. False with errno set. */
bool spawn(const struct record *request, uint64_t tree_mark, struct spawned *spawned);

/* Applies a record's ROWS and COLUMNS. */
void resize_terminal(int terminal, const struct record *record);

#endif
