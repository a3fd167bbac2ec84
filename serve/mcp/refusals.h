/* Tells a model which of a failed command's requests the proxy refused. */
#ifndef ESQ_SERVE_MCP_REFUSALS_H
#define ESQ_SERVE_MCP_REFUSALS_H

#include "serve/mcp/tool.h"

/* Adds those from that time on to the result. It is written as in the log, or is the start of that.
 */
void refusals_report(struct tool_call *call, const char *since);

#endif
