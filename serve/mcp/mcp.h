/* A Model Context Protocol server on two descriptors, whose tools act on one sandbox. */
#ifndef ESQ_SERVE_MCP_MCP_H
#define ESQ_SERVE_MCP_MCP_H

#include "sandbox/client.h"

struct mcp;

/* Borrows what it is given. The sandbox may still be starting: only tool calls wait for it. */
struct mcp *mcp_new(const struct client *client, bool has_display, const cJSON *reach, int input,
		    int output);

/* Serves until the input ends, which cancels every call, or stop_fd (may be -1) is readable. */
void mcp_run(struct mcp *mcp, int stop_fd);

/* Waits for the calls to end. */
void mcp_free(struct mcp *mcp);
DEFINE_AUTO(mcp_free, struct mcp *)

/* All three steps, for a sandbox that is running and can be asked what it has. */
void mcp_serve(const struct client *client, int input, int output);

#endif
