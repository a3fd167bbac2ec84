/* MCP's tools. A new one is a struct tool in a file of its own kind and a row in tools.c. */
#ifndef ESQ_SERVE_MCP_TOOL_H
#define ESQ_SERVE_MCP_TOOL_H

#include "sandbox/client.h"

/* About what a model can usefully take from one call. */
#define TOOL_MAX_TEXT (48 * KIB)
#define TOOL_MAX_SECONDS 3600

enum argument_type {
	ARGUMENT_NAME, /* a string that is not empty and has no NUL */
	ARGUMENT_TEXT, /* any string */
	ARGUMENT_COUNT, /* an integer from 1 to max */
	ARGUMENT_INDEX, /* an integer from 0 to max */
	ARGUMENT_SWITCH,
};

struct tool_argument {
	const char *name;
	enum argument_type type;
	bool required;
	const char *description;
	int64_t max;
};

/* One call, on a thread of its own. */
struct tool_call {
	const struct client *client;
	const cJSON *arguments; /* checked against the tool's list; NULL if there are none */
	int cancel_fd; /* a socket whose peer hangs up if the call is cancelled */
	cJSON *content; /* the array of blocks for the result */
	const char *name; /* the tool's */
	cJSON *facts; /* the result's structuredContent, unless it stays empty */
	bool failed; /* it ran, and its content tells of a failure */
};

struct tool {
	const char *name, *title, *description;
	const struct tool_argument *arguments; /* ends with { 0 } */
	bool read_only, destructive, open_world; /* hints for the client's approval prompts */
	bool needs_display; /* it is listed only for a sandbox that has one */

	/* False makes err the result's text. */
	bool (*run)(struct tool_call *call, struct err *err);
};

/* NULL if there is none of that name. */
const struct tool *tool_find(const char *name);

/* Adds each tool's definition to the array. */
void tools_describe(cJSON *array, bool has_display);

/* Null counts as left out, since models often send it. */
bool tool_check_arguments(const struct tool *tool, const cJSON *arguments, struct err *err);

/* Checks the arguments, runs the tool and returns its result, which the caller frees. */
cJSON *tool_run(const struct tool *tool, const struct client *client, const cJSON *arguments,
		int cancel_fd);

/* The result of a call that failed. The caller frees it. */
cJSON *tool_failure(const struct err *err);

/* The rest is for the tools. These two add a block of text and return true. */
bool tool_show(struct tool_call *call, const void *text, size_t len);
bool tool_say(struct tool_call *call, const char *format, ...) PRINTF(2, 3);

/* The same, with the facts as JSON. */
bool tool_show_facts(struct tool_call *call);

/* NULL if the argument was left out. */
const char *tool_name_argument(const struct tool_call *call, const char *name);
int64_t tool_count_argument(const struct tool_call *call, const char *name, int64_t fallback);

/* A string of the sandbox's /health, for the caller to free. */
char *tool_sandbox_fact(const struct tool_call *call, const char *key, struct err *err);

/* Makes a path of the guest absolute. NULL means the default directory. The caller frees it. */
char *tool_guest_path(const struct tool_call *call, const char *path, struct err *err);

#endif
