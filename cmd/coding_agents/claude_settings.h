/* Claude Code obeys only its last --settings, so the user's and ours must become one. */
#ifndef ESQ_CMD_CODING_AGENTS_CLAUDE_SETTINGS_H
#define ESQ_CMD_CODING_AGENTS_CLAUDE_SETTINGS_H

#include "cmd/coding_agents/agents.h"

/* Ours win. The user's may hold secrets, so with those the result is a private file. */
bool claude_pass_settings(struct launch *launch, const struct target *target, const cJSON *ours,
			  struct err *err);

#endif
