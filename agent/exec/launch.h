/* The child's side of a command's start. */
#ifndef ESQ_AGENT_EXEC_LAUNCH_H
#define ESQ_AGENT_EXEC_LAUNCH_H

#include <sys/types.h>

#include "mux/record.h"

/* After stdin, stdout and stderr comes a pipe that gets a struct launch_failure, or nothing. */
enum {
	STATUS_FD = 3,
	CHILD_FDS
};

struct launch_failure {
	int stage; /* an enum spawn_stage */
	int error;
};

/*
 * Starts the program or task of a RECORD_SPAWN in a new session. Does not wait for it, because
 * finding it may block on a host mount. The mark (agent/exec/tree.h) may be 0. -1 with errno set.
 */
pid_t launch(const struct record *request, uint64_t tree_mark, const int fds[CHILD_FDS]);

/* Call once the child has run its program, or was reaped. Accepts any pid. */
void launch_forget(pid_t pid);

#endif
