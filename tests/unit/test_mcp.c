#include "tests/unit/unit.h"

#include "serve/mcp/protocol.h"
#include "util/text.h"

#define REQUEST(method, params) \
	"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"" method "\",\"params\":{" params "}}"
#define VERSION(text) "\"io.modelcontextprotocol/protocolVersion\":\"" text "\""
#define META(text) "\"_meta\":{" VERSION(text) ",\"io.modelcontextprotocol/clientCapabilities\":{}}"

static const struct {
	const char *line;
	bool initialized;
	const char *reply; /* a part of it, or NULL for none */
} cases[] = {
	{ REQUEST("server/discover", META("2026-07-28")), false, "\"resultType\":\"complete\"" },
	{ REQUEST("tools/list", META("2026-07-28")), true, "\"cacheScope\":\"private\"" },
	{ REQUEST("tools/list", META("2031-01-01")), false,
	  "\"supported\":[\"2026-07-28\"],\"requested\":\"2031-01-01\"}" },
	{ REQUEST("tools/list", "\"_meta\":{" VERSION("2026-07-28") "}"), true, "-32602" },
	{ REQUEST("tools/list", ""), false, "-32602" },
	{ REQUEST("tools/list", ""), true, "\"run_command\"" },
	{ REQUEST("initialize", "\"protocolVersion\":\"2024-11-05\""), false, ":\"2024-11-05\"" },
	{ REQUEST("initialize", "\"protocolVersion\":\"1999-01-01\""), false, ":\"2025-11-25\"" },
	{ REQUEST("ping", ""), false, "\"id\":7,\"result\":{}" },
	{ REQUEST("ping", META("2026-07-28")), false, "-32601" },
	{ REQUEST("resources/list", ""), true, "-32601" },
	{ REQUEST("tools/call", "\"name\":\"format_host\""), true, "-32602" },
	{ REQUEST("tools/call", "\"name\":\"read_file\",\"arguments\":[]"), true, "-32602" },
	{ "\xef\xbb\xbf" REQUEST("ping", "") "\r", true, "\"result\"" },
	{ "{\"jsonrpc\":\"2.0\",\"id\":9007199254740991,\"method\":\"ping\"}", true,
	  "\"id\":9007199254740991," },
	{ "{\"jsonrpc\":\"2.0\",\"id\":null,\"method\":\"ping\"}", true, "-32600" },
	{ "{\"id\":7,\"method\":\"ping\"}", true, "\"id\":7,\"error\":{\"code\":-32600" },
	{ "[" REQUEST("ping", "") "]", true, "-32600" },
	{ "{\"jsonrpc\":", true, "-32700" },
	{ "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/unheard-of\"}", true, NULL },
	{ "{\"jsonrpc\":\"2.0\",\"id\":7,\"result\":{}}", true, NULL },
	{ " \r", true, NULL },
};

TEST(each_message_gets_its_reply)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(mcp_message_release) struct mcp_message message =
			mcp_read_message(cases[i].line, strlen(cases[i].line),
					 &(struct mcp_session){ cases[i].initialized });
		AUTO(buf_release) struct buf text = { 0 };

		assert_null(message.tool);
		assert_int_equal(!message.reply, !cases[i].reply);
		if (message.reply) {
			json_print(&text, message.reply);
			assert_contains(text.data, cases[i].reply);
		}
	}
}

TEST(a_damaged_request_is_answered_under_its_own_id)
{
	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf line = { 0 };

		buf_add_str(&line, RANDOM_ITEM(cases).line);
		random_mutate(&line);

		AUTO(mcp_message_release) struct mcp_message message = mcp_read_message(
			buf_str(&line), line.len, &(struct mcp_session){ round % 2 });
		const cJSON *id = json_get(message.reply, "id");

		if (message.id && json_get(message.json, "method"))
			assert_true(message.tool || cJSON_Compare(id, message.id, true));
		if (message.reply)
			assert_true(!json_get(message.reply, "result") !=
				    !json_get(message.reply, "error"));
	}
}

TEST(a_bad_argument_is_named)
{
	static const char *const rows[][2] = {
		{ "{}", "command is required" },
		{ "{\"command\":\"\"}", "command must be a string" },
		{ "{\"command\":\"a\\u0000\"}", "no NUL" },
		{ "{\"command\":\"a\",\"stdin\":1}", "stdin must be a string" },
		{ "{\"command\":\"a\",\"timeout_seconds\":3601}", "from 1 to 3600" },
		{ "{\"cmd\":\"a\"}", "run_command has no argument 'cmd'" },
		{ "{\"command\":\"a\",\"cwd\":null,\"stdin\":\"\\u0000\"}", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct err err = { 0 };
		AUTO(cJSON_Delete) cJSON *value = json_parse(rows[i][0], strlen(rows[i][0]), &err);

		assert_int_equal(tool_check_arguments(tool_find("run_command"), value, &err),
				 !*rows[i][1]);
		assert_contains(err.message, rows[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_message_gets_its_reply),
		cmocka_unit_test(a_damaged_request_is_answered_under_its_own_id),
		cmocka_unit_test(a_bad_argument_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
