/* How each coding agent is told to run its commands in a sandbox. */
#ifndef ESQ_CMD_CODING_AGENTS_AGENTS_H
#define ESQ_CMD_CODING_AGENTS_AGENTS_H

#include "cmd/cli/command.h"
#include "sandbox/client.h"
#include "util/json.h"
#include "util/strlist.h"

/* The sandbox that an agent is to use. */
struct target {
	const char *project; /* its path on the host and in the guest */
	const cJSON *status; /* of /esq/v1/status */
	const cJSON *health;
	const struct client *client;
};

/* Zero is empty. */
struct launch {
	struct strlist env; /* NAME=VALUE, to lay over ours */
	struct strlist argv; /* starts as the program and the user's arguments */
};

void launch_release(struct launch *launch);
#define auto_launch_release launch_release

struct coding_agent {
	const char *name; /* of its program too */
	const char *package; /* on npm */
	const char *option; /* of `esq connect`, that is for this agent alone; or NULL */
	bool needs_port;
	bool shares_temp_dir; /* with the guest, as the mount AGENT_TEMP_MOUNT */

	/* Runs before any sandbox starts. program is NULL for --print. May itself be NULL. */
	bool (*check)(const char *program, const struct args *args, struct err *err);

	bool (*configure)(struct launch *launch, const struct target *target,
			  const struct args *args, struct err *err);
};

#define AGENT_TEMP_MOUNT "agent-tmp"

extern const struct coding_agent claude_agent, codex_agent, pi_agent;

/* Puts words into the launch's argv, before the one at index. */
void launch_insert(struct launch *launch, size_t index, const char *const *words);

/* Writes a private file that goes when the sandbox does. The caller frees its path. */
char *launch_file(const struct target *target, const char *extension, const struct buf *text,
		  struct err *err);

/* A directory of esq's state, made if missing, that is the same for the same two words. */
char *connect_dir(const char *purpose, const char *subject, struct err *err);

/* Claude Code's settings for the server at url. A NULL temp_dir means one in the project. */
cJSON *claude_settings(const char *url, const char *project, const char *temp_dir, struct err *err);

/* Codex's settings, as lines of TOML. */
void codex_settings(struct strlist *lines, bool terminals);

/* The address of /codex on the server at url. The caller frees it. */
char *codex_url(const char *url, bool terminals);

#define PI_EXTENSION_VARIABLE "ESQ_PI_EXTENSION"

/* With these, Pi has no tools but those of the extension that is named next. */
#define PI_OPTIONS "--no-extensions", "--no-builtin-tools", "-e"

#endif
