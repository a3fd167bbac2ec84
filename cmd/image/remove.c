/* esq image rm and esq image gc. */
#include "cmd/image/image.h"

#include <stdio.h>
#include <time.h>

#include "cmd/cli/output.h"
#include "cmd/options/vm.h"
#include "image/reclaim.h"
#include "util/text.h"

#define DEFAULT_DAYS 14
#define MAX_DAYS 36500
#define SECONDS_PER_DAY 86400

static void print_removed(const struct reclaim *reclaim, const struct args *args)
{
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *row;

	if (args_flag(args, "json")) {
		AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();

		json_add(result, "removed", cJSON_Duplicate(reclaim->removed, true));
		json_add_int(result, "freedBytes", (int64_t)reclaim->freed_bytes);
		print_json_at_end(result);
		return;
	}
	cJSON_ArrayForEach(row, reclaim->removed) {
		int64_t size = 0;

		json_int(json_get(row, "sizeBytes"), 0, JSON_MAX_INT, &size);
		strlist_add_all(&cells, STRINGS(json_string(json_get(row, "kind")),
						json_string(json_get(row, "name")),
						format_size((uint64_t)size).text));
	}
	print_table(&cells, 3);
	printf("%s %s\n", reclaim->dry_run ? "would free" : "freed",
	       format_size(reclaim->freed_bytes).text);
}

static bool remove_named(struct reclaim *reclaim, const char *name, bool force, struct err *err)
{
	AUTO(catalog_release) struct catalog catalog = { 0 };

	if (!catalog_load(&catalog, reclaim->store, err))
		return false;

	const struct catalog_item *item = catalog_find(&catalog, reclaim->store, name, err);

	return item && reclaim_image(reclaim, &catalog, item, force, err);
}

static int rm_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(cJSON_Delete) cJSON *removed = cJSON_CreateArray();
	struct reclaim reclaim = { .store = &store, .removed = removed };
	bool done = image_cache_from_args(&store, args, err);

	for (size_t i = 0; done && i < args->operand_count; i++)
		done = remove_named(&reclaim, args->operands[i], args_flag(args, "force"), err);
	if (removed->child)
		print_removed(&reclaim, args);
	return status_of(done);
}

const struct command cmd_image_rm = {
	.name = "rm",
	.alias = "remove",
	.operands = "IMAGE...",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Remove images or saves",
	.description = "Their warm snapshots go too, and the images prepared from an imported one.",
	.options =
		(const struct opt[]){
			{ "force", 'f', NULL, "Also one that a VM runs from or a save lies over" },
			ARCH_OPTION,
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &store_option_group, NULL },
	.run = rm_run,
};

static int gc_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(cJSON_Delete) cJSON *removed = cJSON_CreateArray();
	struct reclaim reclaim = { &store, args_flag(args, "dry-run"), removed };
	uint64_t days = DEFAULT_DAYS;

	if (!args_uint(args, "days", 0, MAX_DAYS, &days, err) ||
	    !image_cache_from_args(&store, args, err) ||
	    !reclaim_garbage(&reclaim, time(NULL) - (int64_t)days * SECONDS_PER_DAY,
			     args_flag(args, "all"), err))
		return -1;
	print_removed(&reclaim, args);
	return 0;
}

const struct command cmd_image_gc = {
	.name = "gc",
	.summary = "Free what the cache no longer needs",
	.description =
		"Removes unfinished files, idle warm snapshots and build steps, and whatever has\n"
		"lost its image. Never removes a save, an imported image, or an image that a VM\n"
		"runs from.",
	.options =
		(const struct opt[]){
			{ "days", 0, "N", "Count as idle after N days unused (default 14)" },
			{ "all", 'a', NULL,
			  "Also remove downloads, prepared images and all steps" },
			{ "dry-run", 'n', NULL, "Only show what would go" },
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &store_option_group, NULL },
	.run = gc_run,
};
