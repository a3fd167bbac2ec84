/* The diff tool. There is none to apply: that is the user's act. */
#include "sandbox/client_review.h"
#include "serve/mcp/tool.h"
#include "util/text.h"
#include "vm/review/ignored.h"

static void list_changes(struct buf *text, const cJSON *changes)
{
	const cJSON *change;

	cJSON_ArrayForEach(change, changes) {
		if (text->len > TOOL_MAX_TEXT / 4) {
			buf_printf(text, "... %d in all\n", cJSON_GetArraySize(changes));
			return;
		}
		buf_printf(text, "%s\t", json_string(json_get(change, "status")));
		text_add_one_line(text, json_string(json_get(change, "path")));
		buf_add_str(text,
			    json_get(change, "conflict") ? "\t(the user changed it too)\n" : "\n");
	}
}

static bool diff(struct tool_call *call, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };

	json_add_int(body, "maxPatchBytes", TOOL_MAX_TEXT);
	if (tool_name_argument(call, "mount"))
		json_add_string(body, "mount", tool_name_argument(call, "mount"));
	if (tool_name_argument(call, "path"))
		json_add_strings(body, "paths", STRINGS(tool_name_argument(call, "path")));

	AUTO(cJSON_Delete) cJSON *reply =
		client_request_folded(call->client, "/esq/v1/diff", body, err);
	AUTO(free) char *ignored = ignored_summary(reply);

	if (!reply)
		return false;
	list_changes(&text, json_get(reply, "changes"));
	if (ignored)
		buf_printf(&text, "Not shown: %s. Give a path to see them.\n", ignored);
	if (!text.len)
		return tool_say(call, "Nothing has changed.");
	buf_add_byte(&text, '\n');
	json_bytes(json_get(reply, "patch"), &text);
	if (cJSON_IsTrue(json_get(reply, "truncated")))
		buf_add_str(&text, "\n[The patch is cut short here. Give a path to see more.]");
	return tool_show(call, text.data, text.len);
}

const struct tool tool_diff = {
	.name = "diff",
	.title = "Show the changes",
	.description =
		"Shows what has changed in a copy-on-write mount, as a list and a patch. Those "
		"changes reach the user's folder only when the user runs `esq apply`.",
	.arguments =
		(const struct tool_argument[]){
			{ "path", ARGUMENT_NAME, false,
			  "Only this file or directory, from the top of the mount" },
			{ "mount", ARGUMENT_NAME, false, "The mount's name, if there are several" },
			{ 0 },
		},
	.read_only = true,
	.run = diff,
};
