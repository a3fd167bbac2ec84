/*
 * An agent's stay in a sandbox that has the project at its own path. A sandbox that was started for
 * a stay ends with the last one, and so does a port that was opened for one.
 */
#ifndef ESQ_CMD_CODING_AGENTS_CONNECTION_H
#define ESQ_CMD_CODING_AGENTS_CONNECTION_H

#include "cmd/coding_agents/agents.h"
#include "serve/client/client.h"

struct stay {
	char *project;
	struct client *client;
	cJSON *status, *health;
	char *gate; /* a lock that keeps the project's arrivals and departures apart */
	int presence; /* a shared lock, if something ends with the last stay; else -1 */
};

/* Finds or starts a sandbox. With keep, one that it starts or joins is left running. */
struct stay *stay_begin(const struct agent *agent, const struct args *args, bool keep,
			struct err *err);
void stay_end(struct stay *stay);
DEFINE_AUTO(stay_end, struct stay *)

#endif
