/*
 * The messages of the Model Context Protocol. No I/O. Requests that carry their version are served
 * by revision 2026-07-28, and `initialize` opens a session of an earlier one.
 */
#ifndef ESQ_SERVE_MCP_PROTOCOL_H
#define ESQ_SERVE_MCP_PROTOCOL_H

#include "serve/mcp/tool.h"

#define MCP_MAX_MESSAGE (16 * MIB)
#define MCP_MAX_BATCH 256

/* What a line from the client asks for: one of the last four, or nothing. */
struct mcp_message {
	cJSON *json; /* id, arguments and cancelled_id point into it */
	const cJSON *id, *arguments;
	bool stateless;

	cJSON *reply; /* to be sent */
	const struct tool *tool; /* to be called, and answered with mcp_response */
	const cJSON *cancelled_id;
	bool is_batch; /* whose messages mcp_take_from_batch gives */
};

/* What is kept between lines. */
struct mcp_session {
	bool initialized; /* starts false */
	bool has_display;
	const cJSON *reach; /* serve/mcp/reach.h; may be NULL */
	bool has_batches; /* starts false */
};

/* A longer line than the limit is refused. */
struct mcp_message mcp_read_message(const char *line, size_t len, struct mcp_session *session);
void mcp_message_release(struct mcp_message *message);
#define auto_mcp_message_release mcp_message_release

/* Takes the first message out of a batch, whose json must still have a child. It is no batch. */
struct mcp_message mcp_take_from_batch(struct mcp_message *batch,
				       const struct mcp_session *session);

/* Takes the result. The caller frees the response. */
cJSON *mcp_response(const struct mcp_message *request, cJSON *result);

#endif
