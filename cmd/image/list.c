/* esq image ls and esq image inspect. */
#include "cmd/image/image.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/options/vm.h"
#include "image/catalog.h"
#include "util/report.h"
#include "util/text.h"

#define LS_COLUMNS 7

static void print_rows(const cJSON *rows)
{
	static const char *const keys[LS_COLUMNS - 1] = { "kind",     "base",      "arch",
							  "packages", "sizeBytes", "lastUsed" };
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *row;
	bool marked = false;

	strlist_add_all(&cells,
			STRINGS("NAME", "KIND", "BASE", "ARCH", "PACKAGES", "SIZE", "LAST USED"));
	cJSON_ArrayForEach(row, rows) {
		const char *name = json_string(json_get(row, "name"));
		const char *problem = json_string(json_get(row, "problem"));
		bool current = cJSON_IsTrue(json_get(row, "current"));

		marked |= current;
		strlist_printf(&cells, "%s%s", name, current ? " *" : "");
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			strlist_add_owned(&cells, field_text(json_get(row, keys[i])));
		if (problem)
			report_warning("%s: %s", name, problem);
	}
	print_table(&cells, LS_COLUMNS);
	if (marked)
		puts("\n* prepared from this directory: `esq exec` and `esq serve` use it here");
}

static int ls_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(catalog_release) struct catalog catalog = { 0 };
	AUTO(cJSON_Delete) cJSON *rows = cJSON_CreateArray();

	if (!image_cache_from_args(&store, args, err) || !catalog_load(&catalog, &store, err))
		return -1;
	for (size_t i = 0; i < catalog.count; i++)
		json_add(rows, NULL, catalog_describe(&catalog.items[i]));
	if (args_flag(args, "json"))
		print_json(rows);
	else if (catalog.count)
		print_rows(rows);
	else
		report_note("there are no images yet; `esq image prepare` downloads one");
	return 0;
}

const struct command cmd_image_ls = {
	.name = "ls",
	.alias = "list",
	.summary = "List the images and saves that --image can name",
	.options = (const struct opt[]){ JSON_OPTION, { 0 } },
	.groups = (const struct opt_group *const[]){ &store_option_group, NULL },
	.run = ls_run,
};

static void print_fields(const cJSON *details)
{
	static const char *const fields[][2] = {
		{ "Name", "name" },
		{ "Kind", "kind" },
		{ "Label", "label" },
		{ "Base", "base" },
		{ "Distribution", "distribution" },
		{ "Quicksand release", "baseVersion" },
		{ "Base SHA-256", "baseSha256" },
		{ "Architecture", "arch" },
		{ "Packages", "packages" },
		{ "Mirror", "mirror" },
		{ "Variables", "env" },
		{ "User", "user" },
		{ "Directory", "workingDir" },
		{ "Size", "sizeBytes" },
		{ "Disk", "diskBytes" },
		{ "Last used", "lastUsed" },
		{ "Default here", "current" },
		{ "Path", "path" },
		{ "Problem", "problem" },
	};
	AUTO(strlist_release) struct strlist cells = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		AUTO(free) char *text = field_text(json_get(details, fields[i][1]));

		if (!streq(text, "-"))
			strlist_add_all(&cells, STRINGS(fields[i][0], text));
	}
	print_table(&cells, 2);
}

static int inspect_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(catalog_release) struct catalog catalog = { 0 };

	if (!image_cache_from_args(&store, args, err) || !catalog_load(&catalog, &store, err))
		return -1;

	const struct catalog_item *item =
		catalog_find(&catalog, &store, args_operand(args, 0), err);

	if (!item)
		return -1;

	AUTO(cJSON_Delete) cJSON *details = catalog_describe_fully(item);

	if (args_flag(args, "json"))
		print_json(details);
	else
		print_fields(details);
	return 0;
}

const struct command cmd_image_inspect = {
	.name = "inspect",
	.operands = "IMAGE",
	.min_operands = 1,
	.max_operands = 1,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Show what an image or a save is made of",
	.description = "--json also lists its files and every installed package.",
	.options = (const struct opt[]){ ARCH_OPTION, JSON_OPTION, { 0 } },
	.groups = (const struct opt_group *const[]){ &store_option_group, NULL },
	.run = inspect_run,
};
