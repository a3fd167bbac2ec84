#include "sandbox/errors.h"
#include "serve/mcp/tool.h"
#include "util/text.h"

/* clang-format off */
#define TOOLS(ROW) \
	ROW(tool_run_command) \
	ROW(tool_read_file) \
	ROW(tool_write_file) \
	ROW(tool_edit_file) \
	ROW(tool_list_directory) \
	ROW(tool_diff) \
	ROW(tool_checkpoint) \
	ROW(tool_revert) \
	ROW(tool_list_checkpoints) \
	ROW(tool_job_output) \
	ROW(tool_job_input) \
	ROW(tool_kill_job) \
	ROW(tool_list_jobs) \
	ROW(tool_describe_sandbox) \
	ROW(tool_desktop_screenshot) \
	ROW(tool_desktop_size) \
	ROW(tool_desktop_type) \
	ROW(tool_desktop_key) \
	ROW(tool_desktop_move) \
	ROW(tool_desktop_click) \
	ROW(tool_desktop_drag) \
	ROW(tool_desktop_scroll)
/* clang-format on */

#define DECLARE(name) extern const struct tool name;
#define ADDRESS(name) &(name),

TOOLS(DECLARE)

static const struct tool *const tools[] = { TOOLS(ADDRESS) NULL };

const struct tool *tool_find(const char *name)
{
	const struct tool *const *tool = tools;

	while (*tool && !streq((*tool)->name, name))
		tool++;
	return *tool;
}

static bool is_integer(const struct tool_argument *argument)
{
	return argument->type == ARGUMENT_COUNT || argument->type == ARGUMENT_INDEX;
}

static int least_of(const struct tool_argument *argument)
{
	return argument->type == ARGUMENT_COUNT ? 1 : 0;
}

static void describe_argument(cJSON *properties, const struct tool_argument *argument)
{
	static const char *const types[] = {
		[ARGUMENT_NAME] = "string",    [ARGUMENT_TEXT] = "string",
		[ARGUMENT_COUNT] = "integer",  [ARGUMENT_INDEX] = "integer",
		[ARGUMENT_SWITCH] = "boolean",
	};
	cJSON *schema = json_add_object(properties, argument->name);

	json_add_string(schema, "type", types[argument->type]);
	json_add_string(schema, "description", argument->description);
	if (is_integer(argument)) {
		json_add_int(schema, "minimum", least_of(argument));
		json_add_int(schema, "maximum", argument->max);
	}
}

static void describe_arguments(cJSON *schema, const struct tool *tool)
{
	json_add_string(schema, "type", "object");
	json_add_bool(schema, "additionalProperties", false);

	cJSON *properties = json_add_object(schema, "properties");
	cJSON *required = json_add_array(schema, "required");

	for (const struct tool_argument *argument = tool->arguments; argument->name; argument++) {
		describe_argument(properties, argument);
		if (argument->required)
			json_add_string(required, NULL, argument->name);
	}
}

void tools_describe(cJSON *array, bool has_display)
{
	for (const struct tool *const *tool = tools; *tool; tool++) {
		if ((*tool)->needs_display && !has_display)
			continue;

		cJSON *object = json_add_object(array, NULL);

		json_add_string(object, "name", (*tool)->name);
		json_add_string(object, "title", (*tool)->title);
		json_add_string(object, "description", (*tool)->description);
		describe_arguments(json_add_object(object, "inputSchema"), *tool);

		cJSON *hints = json_add_object(object, "annotations");

		json_add_bool(hints, "readOnlyHint", (*tool)->read_only);
		json_add_bool(hints, "destructiveHint", (*tool)->destructive);
		json_add_bool(hints, "openWorldHint", (*tool)->open_world);
	}
}

static bool check_argument(const struct tool_argument *argument, const cJSON *value,
			   struct err *err)
{
	const char *name = argument->name;
	int64_t count;

	if (!value || cJSON_IsNull(value))
		return !argument->required || err_set(err, ERR_INVALID, "%s is required", name);
	switch (argument->type) {
	case ARGUMENT_NAME:
		return (json_string(value) && *json_string(value)) ||
		       err_set(err, ERR_INVALID, "%s must be a string, not empty and with no NUL",
			       name);
	case ARGUMENT_TEXT:
		return cJSON_IsString(value) ||
		       err_set(err, ERR_INVALID, "%s must be a string", name);
	case ARGUMENT_COUNT:
	case ARGUMENT_INDEX:
		return json_int(value, least_of(argument), argument->max, &count) ||
		       err_set(err, ERR_INVALID, "%s must be an integer from %d to %lld", name,
			       least_of(argument), (long long)argument->max);
	default:
		return cJSON_IsBool(value) ||
		       err_set(err, ERR_INVALID, "%s must be true or false", name);
	}
}

bool tool_check_arguments(const struct tool *tool, const cJSON *arguments, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	for (const struct tool_argument *argument = tool->arguments; argument->name; argument++)
		strlist_add(&names, argument->name);

	const char *unknown =
		arguments ? json_unknown_key(arguments, strlist_vector(&names)) : NULL;

	if (unknown) {
		AUTO(free) char *known = strlist_join(&names, ", ");

		err_set(err, ERR_INVALID, "%s has no argument '%.64s'", tool->name, unknown);
		return err_hint(err, "it takes %s", names.count ? known : "none");
	}
	for (const struct tool_argument *argument = tool->arguments; argument->name; argument++)
		if (!check_argument(argument, json_get(arguments, argument->name), err))
			return false;
	return true;
}

static cJSON *result_of(const struct tool_call *call)
{
	cJSON *result = cJSON_CreateObject();

	json_add(result, "content", call->content);
	json_add_bool(result, "isError", call->failed);
	return result;
}

cJSON *tool_failure(const struct err *err)
{
	struct tool_call call = { .content = cJSON_CreateArray(), .failed = true };

	tool_say(&call, "%s%s%s%s%s", err->message, *err->detail ? "\n" : "", err->detail,
		 *err->hint ? "\nhint: " : "", err->hint);

	cJSON *result = result_of(&call);

	error_to_json(json_add_object(result, "structuredContent"), err);
	return result;
}

cJSON *tool_run(const struct tool *tool, const struct client *client, const cJSON *arguments,
		int cancel_fd)
{
	struct tool_call call = { client,     arguments,           cancel_fd, cJSON_CreateArray(),
				  tool->name, cJSON_CreateObject() };
	struct err err = { 0 };
	AUTO(reports_release) struct reports reports = { 0 };

	/* The model reads no stderr. */
	reports_begin(&reports);

	bool done = tool_check_arguments(tool, arguments, &err) && tool->run(&call, &err);

	reports_end(&reports);
	for (size_t i = 0; i < reports.notes.count; i++)
		tool_say(&call, "note: %s", reports.notes.items[i]);
	for (size_t i = 0; i < reports.warnings.count; i++)
		tool_say(&call, "warning: %s", reports.warnings.items[i]);

	AUTO(cJSON_Delete) cJSON *facts = call.facts;

	if (!done) {
		cJSON_Delete(call.content);
		return tool_failure(&err);
	}

	cJSON *result = result_of(&call);

	/* Some clients show a model only this, if it is there. */
	if (facts->child && reports.warnings.count)
		json_add_strings(facts, "warnings", strlist_vector(&reports.warnings));
	if (facts->child)
		json_add(result, "structuredContent", take_ptr(&facts));
	return result;
}
