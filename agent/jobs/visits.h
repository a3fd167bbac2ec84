/*
 * A visit is what a client does with a job: start it, read its output, wait for it and so on. To
 * the host it looks like a command, with the same streams and records, but its end ends no job.
 */
#ifndef ESQ_AGENT_JOBS_VISITS_H
#define ESQ_AGENT_JOBS_VISITS_H

#include "agent/exec/commands.h"

divert_fn visit_begin;

/* Moves jobs and their visits on. Call it first in each round; returns the next time to. */
int64_t visits_run(void);

/* Their host is gone. */
void visits_drop(void);

#endif
