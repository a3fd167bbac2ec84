#include "cmd/image/image.h"

const struct command cmd_image = {
	.name = "image",
	.summary = "Prepare, build, list, import and remove images and saves",
	.subcommands =
		(const struct command *const[]){ &cmd_image_prepare, &cmd_image_key, &cmd_image_ls,
						 &cmd_image_inspect, &cmd_image_rm, &cmd_image_gc,
						 &cmd_image_import, &cmd_image_export,
						 &cmd_image_build, NULL },
};
