/* esq ls and esq inspect. */
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/several.h"
#include "cmd/options/spec.h"
#include "image/pin.h"
#include "sandbox/named.h"
#include "sandbox/ready.h"
#include "sandbox/unnamed.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/history.h"

/* Reads only files, so that a sandbox that is busy or damaged holds nothing up. */
static cJSON *describe_files(const char *dir, const char *name, bool with_spec)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(free) char *pin = pinned_image_dir(dir);
	AUTO(free) char *disk = disk_dir(dir);
	struct err problem = { 0 };
	AUTO(image_close) struct image *image = name ? pin_open(pin, &problem) : NULL;
	cJSON *row = cJSON_CreateObject();
	bool is_whole = spec_read(&spec, dir, &problem);
	cJSON *labels = spec_get(&spec, SPEC_FIELD(labels));

	spec_words(&spec, &words);
	json_add_string(row, "name", name);
	json_add_string(row, "status", owner_is_alive(dir) ? "running" : "stopped");
	json_add_string(row, "project", spec.directory);
	json_add_string(row, "image", image ? image->label : NULL);
	json_add_string(row, "createdAt", format_time(spec.record.created_at).text);
	json_add_string(row, "forkedFrom", spec.record.forked_from);
	json_add_strings(row, "options", strlist_vector(&words));
	json_add(row, "labels", labels ? labels : cJSON_CreateObject());
	if (with_spec)
		json_add(row, "spec", is_whole ? spec_to_json(&spec, false) : cJSON_CreateNull());
	json_add_int(row, "diskBytes", (int64_t)tree_size(disk));
	json_add_string(row, "path", dir);
	if (problem.kind)
		json_add_string(row, "problem", problem.message);
	return row;
}

static void print_rows(const cJSON *rows)
{
	const char *const *keys =
		STRINGS("name", "status", "image", "diskBytes", "createdAt", "project");
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *row;

	strlist_add_all(&cells, STRINGS("NAME", "STATUS", "IMAGE", "DISK", "CREATED", "PROJECT"));

	size_t columns = cells.count;

	cJSON_ArrayForEach(row, rows) {
		strlist_add(&cells, *text_of(row, "name") ? text_of(row, "name") : "(server)");
		for (size_t i = 1; i < columns; i++)
			strlist_add_owned(&cells, field_text(json_get(row, keys[i])));
		if (json_get(row, "problem"))
			report_warning("%s", json_string(json_get(row, "problem")));
	}
	print_table(&cells, columns);
}

/* A throwaway `esq exec` has such a directory too, but no spec. */
static bool add_servers(cJSON *rows, const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	if (!unnamed_list_all(&dirs, err))
		return false;
	for (size_t i = 0; i < dirs.count; i++)
		if (spec_exists(dirs.items[i]) && owner_is_alive(dirs.items[i]) &&
		    has_labels(dirs.items[i], args))
			json_add(rows, NULL, describe_files(dirs.items[i], NULL, false));
	return true;
}

static void print_names(const cJSON *rows)
{
	const cJSON *row;

	cJSON_ArrayForEach(row, rows)
		puts(text_of(row, "name"));
}

static int list_ready(const struct args *args)
{
	AUTO(cJSON_Delete) cJSON *rows = ready_list();
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *row;

	strlist_add_all(&cells, STRINGS("READY FOR", "PATH"));
	cJSON_ArrayForEach(row, rows)
		strlist_add_all(&cells, STRINGS(text_of(row, "for"), text_of(row, "path")));
	if (args_flag(args, "json"))
		print_json(rows);
	else if (rows->child)
		print_table(&cells, 2);
	else
		report_note("no VM is kept ready");
	return 0;
}

static int ls_run(const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(cJSON_Delete) cJSON *rows = cJSON_CreateArray();
	bool all = args_flag(args, "all") && !args_flag(args, "running");
	bool only_servers = args_flag(args, "servers");
	size_t left_out = 0;

	/* A script takes each row's name for another command, and a server has none. */
	bool for_script = args_flag(args, "json") || args_flag(args, "quiet");

	if (args_flag(args, "ready"))
		return list_ready(args);
	if (!only_servers && !named_list(&dirs, err))
		return -1;
	for (size_t i = 0; i < dirs.count; i++) {
		if (!has_labels(dirs.items[i], args))
			continue;
		if (all || owner_is_alive(dirs.items[i]))
			json_add(rows, NULL,
				 describe_files(dirs.items[i], path_name(dirs.items[i]), false));
		else
			left_out++;
	}
	if ((only_servers || !for_script) && !add_servers(rows, args, err))
		return -1;
	if (for_script) {
		(args_flag(args, "json") ? print_json : print_names)(rows);
		return 0;
	}
	if (rows->child)
		print_rows(rows);
	if (!dirs.count && !rows->child && !only_servers)
		report_note("there are no sandboxes yet; `esq create NAME` makes one");
	else if (left_out && !args_flag(args, "running"))
		report_note("%zu stopped; `esq ls -a` shows all", left_out);
	return 0;
}

const struct command cmd_ls = {
	.name = "ls",
	.alias = "list",
	.summary = "List the sandboxes and the running servers",
	.options =
		(const struct opt[]){
			{ "all", 'a', NULL, "The stopped ones too" },
			LABEL_FILTER_OPTION,
			{ "quiet", 'q', NULL, "Print only the sandboxes' names" },
			{ "servers", 0, NULL,
			  "Only the servers, which --json otherwise leaves out" },
			{ "ready", 0, NULL, "Only the VMs that are kept ready" },
			{ "running", 0, NULL, "Only the running ones, which is the default" },
			JSON_OPTION,
			{ 0 },
		},
	.run = ls_run,
};

/* Its status stays "running", where /health says "ready". */
static void add_answer(cJSON *details, const struct client *client, const char *path)
{
	AUTO(cJSON_Delete) cJSON *answer =
		client_request(client, "GET", path, NULL, &(struct err){ 0 });
	const cJSON *field;

	cJSON_ArrayForEach(field, answer) {
		if (cJSON_IsNull(json_get(details, field->string)))
			cJSON_DeleteItemFromObjectCaseSensitive(details, field->string);
		if (!json_get(details, field->string))
			json_add(details, field->string, cJSON_Duplicate(field, true));
	}
}

static void add_cell(struct strlist *cells, const char *label, char *text)
{
	if (!streq(text, "-"))
		strlist_add_all(cells, STRINGS(label, text));
	free(text);
}

static void print_details(const cJSON *details)
{
	static const char *const fields[][2] = {
		{ "Name", "name" },         { "Status", "status" },
		{ "Image", "image" },       { "Project", "project" },
		{ "Created", "createdAt" }, { "Forked from", "forkedFrom" },
		{ "Disk", "diskBytes" },    { "Accelerator", "accelerator" },
		{ "Address", "url" },       { "Socket", "socket" },
		{ "Path", "path" },         { "At checkpoint", "current" },
		{ "Problem", "problem" },
	};
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *item;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		add_cell(&cells, fields[i][0], field_text(json_get(details, fields[i][1])));
	add_cell(&cells, "Checkpoints",
		 xasprintf("%d", cJSON_GetArraySize(json_get(details, "checkpoints"))));
	cJSON_ArrayForEach(item, json_get(details, "options"))
		add_cell(&cells, "Option", field_text(item));
	cJSON_ArrayForEach(item, json_get(details, "mounts"))
		add_cell(&cells, "Mount",
			 xasprintf("%s at %s (%s)", json_string(json_get(item, "hostPath")),
				   json_string(json_get(item, "guestPath")),
				   json_string(json_get(item, "mode"))));
	print_table(&cells, 2);
}

static int inspect_run(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(args_operand(args, 0), err);
	AUTO(cJSON_Delete) cJSON *history = client ? checkpoint_list(client->dir, err) : NULL;

	if (!history)
		return -1;

	AUTO(cJSON_Delete) cJSON *details = describe_files(client->dir, client->name, true);

	for (const char *const *key = STRINGS("checkpoints", "current"); *key; key++)
		json_add(details, *key, cJSON_DetachItemFromObjectCaseSensitive(history, *key));
	if (owner_is_alive(client->dir))
		add_answer(details, client, "/esq/v1/status");
	if (cJSON_IsTrue(json_get(details, "ready")))
		add_answer(details, client, "/health");
	if (args_flag(args, "json"))
		print_json(details);
	else
		print_details(details);
	return 0;
}

const struct command cmd_inspect = {
	.name = "inspect",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Show a sandbox's options, state and control socket",
	.options = (const struct opt[]){ JSON_OPTION, { 0 } },
	.run = inspect_run,
};
