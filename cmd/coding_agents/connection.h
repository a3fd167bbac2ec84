/*
 * A coding agent's connection to a sandbox that has the project at its own path. A sandbox that was
 * started for one ends with the last, and so does a port that was opened for one.
 */
#ifndef ESQ_CMD_CODING_AGENTS_CONNECTION_H
#define ESQ_CMD_CODING_AGENTS_CONNECTION_H

#include "cmd/coding_agents/agents.h"
#include "sandbox/client.h"

struct agent_connection {
	char *project;
	struct client *client;
	cJSON *status, *health;
	char *gate; /* a lock that keeps the project's arrivals and departures apart */
	int presence; /* a shared lock, if something ends with the last connection; else -1 */
};

/* Finds or starts a sandbox. With keep, one that it starts or joins is left running. */
struct agent_connection *agent_connection_open(const struct coding_agent *agent,
					       const struct args *args, bool keep, struct err *err);
void agent_connection_close(struct agent_connection *connection);
DEFINE_AUTO(agent_connection_close, struct agent_connection *)

#endif
