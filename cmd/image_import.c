#include "cmd/image.h"

#include "cmd/vm_options.h"
#include "vm/import.h"

static int import_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;

	if (!vm_options_from_args(&options, args, err) || !store_open(&store, &options.store, err))
		return -1;

	AUTO(free) char *dir =
		import_image(&store, &options, args_operand(args, 0), args_value(args, "name"),
			     args_flag(args, "force"), err);

	return status_of(dir && image_print_made(&store, dir, args, err));
}

const struct command cmd_image_import = {
	.name = "import",
	.operands = "FILE",
	.min_operands = 1,
	.max_operands = 1,
	.complete = COMPLETE_FILE,
	.summary = "Add an image from a root file system or an export",
	.description =
		"FILE is a tar archive of a Linux root file system, perhaps compressed, or a file\n"
		"from `esq image export`. - is the standard input. It needs no root:\n"
		"  docker export CONTAINER | esq image import - --name tools\n"
		"  esq exec --image tools -- make",
	.options =
		(const struct opt[]){
			{ "name", 0, "NAME", "What --image will call it; an export has its own" },
			{ "force", 'f', NULL, "Replace one of that name" },
			IMAGE_JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &machine_option_group, &store_option_group,
						     NULL },
	.run = import_run,
};
