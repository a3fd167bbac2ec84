/* What the tools share to read their arguments and write their results. */
#include "serve/mcp/tool.h"
#include "util/files.h"
#include "util/text.h"

bool tool_show(struct tool_call *call, const void *text, size_t len)
{
	cJSON *block = json_add_object(call->content, NULL);

	json_add_string(block, "type", "text");
	json_add_bytes(block, "text", text, len);
	return true;
}

bool tool_say(struct tool_call *call, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *text = xvasprintf(format, args);
	va_end(args);
	return tool_show(call, text, strlen(text));
}

bool tool_show_facts(struct tool_call *call)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, call->facts);
	return tool_show(call, text.data, text.len);
}

const char *tool_name_argument(const struct tool_call *call, const char *name)
{
	return json_string(json_get(call->arguments, name));
}

int64_t tool_count_argument(const struct tool_call *call, const char *name, int64_t fallback)
{
	json_int(json_get(call->arguments, name), 1, JSON_MAX_INT, &fallback);
	return fallback;
}

char *tool_sandbox_fact(const struct tool_call *call, const char *key, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *health =
		client_request(call->client, "GET", "/health", NULL, err);
	const char *fact = json_string(json_get(health, key));

	if (health && !fact)
		err_set(err, ERR_FAILED, "the sandbox did not give its %s", key);
	return fact ? xstrdup(fact) : NULL;
}

char *tool_guest_path(const struct tool_call *call, const char *path, struct err *err)
{
	if (path && path[0] == '/')
		return xstrdup(path);

	AUTO(free) char *cwd = tool_sandbox_fact(call, "defaultCwd", err);

	return cwd && path ? path_join(cwd, path) : take_ptr(&cwd);
}
