/* `esq export` and `esq import`. */
#include "sandbox/portable.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/qemu/accel.h"

#define DEFAULT_LABEL "latest"

static const char *label_of(const struct args *args, const char *option)
{
	return args_value(args, option) ? args_value(args, option) : DEFAULT_LABEL;
}

static void print_totals(const struct args *args, const char *name, const char *label,
			 const struct portable_totals *totals, const char *verb)
{
	AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();

	json_add_string(result, "name", name);
	json_add_string(result, "label", label);
	json_add_int(result, "parts", (int64_t)totals->parts);
	json_add_int(result, "movedParts", (int64_t)totals->moved_parts);
	json_add_int(result, "movedBytes", (int64_t)totals->moved_bytes);
	if (args_flag(args, "json"))
		print_json(result);
	else
		report_note(
			"%s %llu of %llu parts (%s)", verb, (unsigned long long)totals->moved_parts,
			(unsigned long long)totals->parts, format_size(totals->moved_bytes).text);
}

static int export_run(const struct args *args, struct err *err)
{
	AUTO(objects_close) struct objects *objects = objects_open(last_operand(args), err);
	AUTO(client_free) struct client *client =
		objects ? find_leading(client_use, args, err) : NULL;
	const char *label = label_of(args, "as");
	struct portable_totals totals;

	if (client && !client->name) {
		err_set(err, ERR_USAGE, "only a named sandbox can be exported");
		err_hint(err, "make one of it first: esq fork NEW");
		return -1;
	}
	if (!client ||
	    !export_sandbox(client, args_value(args, "from"), objects, label, &totals, err))
		return -1;
	print_totals(args, client->name, label, &totals, "sent");
	return 0;
}

static int import_run(const struct args *args, struct err *err)
{
	const char *source = args_operand(args, 0);
	const struct import_request request = { label_of(args, "from"), args_operand(args, 1),
						args_value(args, "accel"),
						args_flag(args, "disk-only") };
	struct portable_totals totals;

	if (path_exists(source) && !path_is_directory(source)) {
		err_set(err, ERR_INVALID, "%s is a file, and an export is a folder", source);
		err_hint(err, "add an image with `esq image import FILE`");
		return -1;
	}

	AUTO(objects_close) struct objects *objects = objects_open(source, err);

	if (!objects || !import_sandbox(objects, &request, &totals, err))
		return -1;
	print_totals(args, request.name, request.label, &totals, "fetched");
	if (!args_flag(args, "json"))
		puts(request.name);
	return 0;
}

const struct command cmd_export = {
	.name = "export",
	.operands = "[NAME] DEST",
	.min_operands = 1,
	.max_operands = 2,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Store a running sandbox, with its processes, for another host",
	.description =
		"DEST is a folder or s3://BUCKET/PREFIX, and gets only the parts that it lacks.\n"
		"The export holds the guest's memory, disk and image, and so all that the guest\n"
		"knows. For an image alone, use `esq image export`.",
	.options =
		(const struct opt[]){
			{ "from", 0, "TAG", "Export this checkpoint, not the present" },
			{ "as", 0, "LABEL", "Its label in DEST (default " DEFAULT_LABEL ")" },
			JSON_OPTION,
			{ 0 },
		},
	.run = export_run,
};

const struct command cmd_import = {
	.name = "import",
	.operands = "SOURCE NAME",
	.min_operands = 2,
	.max_operands = 2,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Make a sandbox that goes on from an export",
	.description =
		"SOURCE is a folder or s3://BUCKET/PREFIX that `esq export` wrote to. The sandbox\n"
		"gets no mounts, network, ports or variables. For an image, use `esq image "
		"import`.",
	.options =
		(const struct opt[]){
			{ "from", 0, "LABEL",
			  "Which export in SOURCE (default " DEFAULT_LABEL ")" },
			{ "disk-only", 0, NULL,
			  "Boot from its disk, for when its memory cannot load" },
			{ "accel", 0, "KIND", "How to run the CPUs (default auto, or ESQ_ACCEL)",
			  .choices = ACCEL_NAMES },
			JSON_OPTION,
			{ 0 },
		},
	.run = import_run,
};
