#include "cmd/image.h"

#include "cmd/vm_options.h"
#include "vm/prepare.h"

static int prepare_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;

	if (!vm_options_from_args(&options, args, err) || !store_open(&store, &options.store, err))
		return -1;

	AUTO(image_close) struct image *image = prepare_for_directory(&store, &options, err);

	return status_of(image && image_print_made(&store, image->dir, args, err));
}

const struct command cmd_image_prepare = {
	.name = "prepare",
	.summary = "Get an image ready to start",
	.description = "Downloads what is missing and takes the warm snapshot.",
	.options = (const struct opt[]){ IMAGE_JSON_OPTION, { 0 } },
	.groups = (const struct opt_group *const[]){ &image_option_group, &machine_option_group,
						     &store_option_group, NULL },
	.run = prepare_run,
};
