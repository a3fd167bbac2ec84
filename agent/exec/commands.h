/* The commands that the host has asked for, from their request to their exit. */
#ifndef ESQ_AGENT_EXEC_COMMANDS_H
#define ESQ_AGENT_EXEC_COMMANDS_H

#include "mux/mux.h"
#include "mux/pollset.h"
#include "mux/record.h"

struct command_streams {
	struct mux *mux;
	struct mux_stream *control, *stdio, *errors;
};

/* Leaves them all NULL. */
void command_streams_close(struct command_streams *streams);

/*
 * Sees a RECORD_SPAWN first, and returns true if it has taken the streams over. It may then take
 * `requests` too, which start with that record.
 */
typedef bool divert_fn(const struct command_streams *streams, const struct record *request,
		       struct buf *requests);

/* Takes up the three streams from that id on. False if they cannot be had. divert may be NULL. */
bool commands_open(struct mux *mux, uint32_t id, divert_fn *divert);

/* Before each poll; returns the nearest time limit (util/clock.h). */
int64_t commands_watch(struct pollset *set);
void commands_run(const struct pollset *set);

/* Collects every child that has ended, orphans included. */
void commands_reap(void);

/* Kills all of that mux: their host is gone. */
void commands_drop(const struct mux *mux);

#endif
