/* A line asks for one thing at most, and any reply is a line of JSON that needs no reply. */
#include "tests/fuzz/fuzz.h"

#include "serve/mcp/protocol.h"
#include "util/text.h"

static void check_reply(const cJSON *reply)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, reply);

	AUTO(mcp_message_release) struct mcp_message echo =
		mcp_read_message(text.data, text.len, &(struct mcp_session){ true });

	assert(!strchr(text.data, '\n') && echo.json && !echo.reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int initialized = 0; initialized < 2; initialized++) {
		AUTO(mcp_message_release) struct mcp_message message = mcp_read_message(
			(const char *)data, size, &(struct mcp_session){ initialized });

		assert(!!message.reply + !!message.tool + !!message.cancelled_id <= 1);
		if (message.reply)
			check_reply(message.reply);
		if (message.tool)
			tool_check_arguments(message.tool, message.arguments, &(struct err){ 0 });
	}
	return 0;
}
