/* The commands that the host has asked for, from their request to their exit. */
#ifndef ESQ_AGENT_EXEC_COMMANDS_H
#define ESQ_AGENT_EXEC_COMMANDS_H

#include "mux/mux.h"
#include "mux/pollset.h"

/* Takes up the three streams from that id on. False if they cannot be had. */
bool commands_open(struct mux *mux, uint32_t id);

/* Before each poll; returns the nearest time limit (util/clock.h). */
int64_t commands_watch(const struct mux *mux, struct pollset *set);
void commands_run(struct mux *mux, const struct pollset *set);

/* Collects every child that has ended, orphans included. */
void commands_reap(struct mux *mux);

/* Kills them all: their host is gone. */
void commands_drop(struct mux *mux);

#endif
