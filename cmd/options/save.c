#include "cmd/options/save.h"

#include "image/save.h"

const struct opt_group save_option_group = {
	.title = "At the end",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "save", 'o', "SAVE", "Write the VM's disk as a save of this name or path",
			  COMPLETE_DIRECTORY },
			{ "compress", 0, NULL, "Make that save small, which takes longer" },
			{ 0 },
		},
};

bool save_options_from_args(struct save_options *options, const struct args *args, struct err *err)
{
	const char *name = args_value(args, "save");

	options->compress = args_flag(args, "compress");
	if (!name)
		return !options->compress ||
		       err_set(err, ERR_USAGE, "--compress needs --save SAVE");
	options->target = save_target(name, err);
	return options->target != NULL;
}

void save_options_release(struct save_options *options)
{
	free(take_ptr(&options->target));
}
