#include "cmd/image/image.h"

#include "cmd/options/config.h"
#include "cmd/options/spec.h"
#include "vm/build/import.h"

static int import_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	args = with_host_config(args, true, err);
	if (!args || !vm_options_from_args(&options, &spec, args, err) ||
	    !store_open(&store, &options.store, err))
		return -1;

	AUTO(free) char *dir =
		import_image(&store, &options, args_operand(args, 0), args_value(args, "name"),
			     args_flag(args, "force"), err);

	return status_of(dir && image_print_made(&store, dir, args, err));
}

const struct command cmd_image_import = {
	.name = "import",
	.operands = "SOURCE",
	.min_operands = 1,
	.max_operands = 1,
	.complete = COMPLETE_FILE,
	.summary = "Add a container image, a root file system or an export",
	.description =
		"SOURCE is a container image (a reference, or an OCI or `docker save` archive), a\n"
		"tar archive of a Linux root file system, a folder with smolvm-image.json, or a\n"
		"file from `esq image export`. - is the standard input. It needs no root:\n"
		"  esq image import python:3.13-slim --name python\n"
		"  docker export CONTAINER | esq image import - --name tools",
	.options =
		(const struct opt[]){
			{ "name", 0, "NAME", "What --image will call it" },
			{ "force", 'f', NULL, "Replace one of that name" },
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &machine_option_group, &store_option_group,
						     NULL },
	.run = import_run,
};
