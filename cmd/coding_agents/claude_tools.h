/*
 * Claude Code's own file tools act on the host, where no mount's limits hold. A guest can swap a
 * path for a link at any moment, so no path is judged: a tool is off while it could break a limit.
 */
#ifndef ESQ_CMD_CODING_AGENTS_CLAUDE_TOOLS_H
#define ESQ_CMD_CODING_AGENTS_CLAUDE_TOOLS_H

#include "cmd/coding_agents/agents.h"
#include "sandbox/client.h"

/*
 * Passes the settings, and puts the tools of `esq mcp` in the place of those that must be off. For
 * limits that come later, a hook asks before each use of the others.
 */
bool claude_limit_and_set(struct launch *launch, const struct target *target, cJSON *settings,
			  struct err *err);

/* Reads the hook's question on stdin, and returns its exit status. */
int claude_answer_hook(const struct client *client);

#endif
