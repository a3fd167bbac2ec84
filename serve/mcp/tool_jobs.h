/* What run_command shares with the tools for jobs. */
#ifndef ESQ_SERVE_MCP_TOOL_JOBS_H
#define ESQ_SERVE_MCP_TOOL_JOBS_H

#include "serve/mcp/tool.h"

/* Waits a limited time for the job to take it all. ERR_CONFLICT if it takes no input any more. */
bool tool_write_to_job(const struct tool_call *call, const char *job, const struct buf *input,
		       bool ends, struct err *err);

#endif
