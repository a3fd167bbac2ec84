/* The two ends of a command's output, which is where a failure usually shows. Zero is empty. */
#ifndef ESQ_SERVE_MCP_EXCERPT_H
#define ESQ_SERVE_MCP_EXCERPT_H

#include "serve/mcp/tool.h"
#include "vm/guest/process.h"

struct excerpt {
	struct buf head, tail;
	uint64_t left_out;
};

/* Runs the process to its end, unless the call is cancelled. input may be NULL. */
bool excerpt_run(struct excerpt *excerpt, const struct tool_call *call,
		 const struct process_spec *spec, const struct buf *input,
		 struct process_result *result, struct err *err);

/* Gives the call the output, and the result unless that is NULL for a job that still runs. */
void excerpt_report(const struct excerpt *excerpt, struct tool_call *call,
		    const struct process_result *result);

void excerpt_release(struct excerpt *excerpt);
#define auto_excerpt_release excerpt_release

#endif
