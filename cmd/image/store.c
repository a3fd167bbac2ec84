/* Opening the store, and naming what was made in it. */
#include "cmd/image/image.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/options/config.h"
#include "cmd/options/rules.h"
#include "cmd/options/vm.h"
#include "image/catalog.h"

bool image_store_from_args(struct store *store, const struct args *args, struct err *err)
{
	if (!(args = with_host_config(args, true, err)))
		return false;

	const struct store_options options = store_options_from_args(args);

	return store_open(store, &options, err);
}

void warn_of_download_options(const struct args *args)
{
	warn_of_options(args, "index-url quicksand-index wheel-dir",
			"this command downloads nothing");
}

bool image_cache_from_args(struct store *store, const struct args *args, struct err *err)
{
	warn_of_download_options(args);
	return image_store_from_args(store, args, err);
}

bool image_print_made(const struct store *store, const char *dir, const struct args *args,
		      struct err *err)
{
	AUTO(catalog_release) struct catalog catalog = { 0 };
	const struct catalog_item *item =
		catalog_load(&catalog, store, err) ? catalog_find(&catalog, store, dir, err) : NULL;

	if (!item)
		return false;

	AUTO(cJSON_Delete) cJSON *row = catalog_describe(item);

	if (args_flag(args, "json"))
		print_json(row);
	else
		puts(item->name);
	return true;
}
