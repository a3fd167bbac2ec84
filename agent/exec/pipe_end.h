/*
 * The agent's end of a command's pipe or terminal. A program that waits in sendfile or splice holds
 * the pipe's lock, and any read, write or close then waits too, in spite of O_NONBLOCK. So while a
 * program has the other end, the calls go through agent/exec/standby.h.
 */
#ifndef ESQ_AGENT_EXEC_PIPE_END_H
#define ESQ_AGENT_EXEC_PIPE_END_H

#include <stdatomic.h>

#include "mux/pollset.h"
#include "util/buf.h"

struct pipe_end {
	int fd;

	/* What a call takes and gives. They are the call's while it is busy. */
	atomic_bool busy;
	struct buf data;
	size_t limit;
	bool finished; /* at its end, or broken */

	/* Once freed, it is read until nobody can write: a server's log line must not kill it. */
	bool lingers;
	size_t slot;

	struct pipe_end *next;
};

/* Takes a non-blocking descriptor. NULL for -1. */
struct pipe_end *pipe_end_new(int fd);

/* `events` are its latest from a poll. The call gets the pipe_end. It may not return here. */
void pipe_end_call(struct pipe_end *end, int events, void (*call)(void *end));

/* What a poll would report right now, which needs no lock. */
int pipe_end_events(const struct pipe_end *end);

/* Even a busy one. Does nothing for NULL. */
void pipe_end_free(struct pipe_end *end);

/* Closes those that were freed. Call it at the top of the loop. */
void pipe_ends_close(void);

/* For those that linger. Call the first before each poll and the second after it. */
void pipe_ends_watch(struct pollset *set);
void pipe_ends_run(const struct pollset *set);

#endif
