/* The coding agents that esq can install in a VM. */
#ifndef ESQ_CMD_CODING_AGENTS_PRESETS_H
#define ESQ_CMD_CODING_AGENTS_PRESETS_H

#include "vm/options.h"

#define DEFAULT_AGENT "pi"
#define AGENT_MEMORY_MIB 2048

/* On npm. */
#define PI_PACKAGE "@earendil-works/pi-coding-agent"
#define CLAUDE_PACKAGE "@anthropic-ai/claude-code"
#define CODEX_PACKAGE "@openai/codex"

/* Relative to the home. */
#define CLAUDE_SETTINGS ".claude.json"
#define CLAUDE_LOGIN ".claude/.credentials.json"
#define CODEX_LOGIN ".codex/auth.json"

struct api_key {
	const char *variable, *placeholder;
	const char *header, *prefix;
	const char *url_variable, *url; /* that variable, if set, takes the place of the vendor's */
};

extern const struct api_key openai_key;

struct preset {
	const char *name; /* of its program too */
	const char *package; /* on npm */
	const char *node; /* the oldest that it runs on */
	const char *network; /* as for --allow */
	const struct api_key *keys[3]; /* ends with NULL */
	const char *const *login_files;
};

const struct preset *preset_find(const char *name, struct err *err);

/* The key of the preset that text, as NAME or NAME=VALUE, names; or NULL. */
const struct api_key *preset_key(const struct preset *preset, const char *text);

/*
 * Like prepare_choose, with the preset installed unless it is NULL. Debian, which is a preset's
 * default image, is built on first use. A timeout of 0 is the default.
 */
struct image *preset_image(const struct store *store, const struct vm_options *given,
			   const struct preset *preset, int64_t timeout_ms, struct err *err);

#endif
