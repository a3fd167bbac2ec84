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

static void check_message(const struct mcp_message *message)
{
	assert(!!message->reply + !!message->tool + !!message->cancelled_id + message->is_batch <=
	       1);
	if (message->reply)
		check_reply(message->reply);
	if (message->tool)
		tool_check_arguments(message->tool, message->arguments, &(struct err){ 0 });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int initialized = 0; initialized < 2; initialized++) {
		struct mcp_session session = { initialized, .has_batches = initialized };
		AUTO(mcp_message_release) struct mcp_message message =
			mcp_read_message((const char *)data, size, &session);

		check_message(&message);
		while (message.is_batch && message.json->child) {
			AUTO(mcp_message_release) struct mcp_message part =
				mcp_take_from_batch(&message, &session);

			assert(!part.is_batch);
			check_message(&part);
		}
	}
	return 0;
}
