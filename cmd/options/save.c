#include "cmd/options/save.h"

#include "cmd/lifecycle/review_client.h"
#include "image/save.h"
#include "util/report.h"
#include "vm/history.h"
#include "vm/review/review.h"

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

bool save_at_end(struct sandbox *sandbox, const struct save_options *options, struct err *err)
{
	if (!options->target)
		return true;
	if (!sandbox_save_at_end(sandbox, options->target, options->compress, err))
		return false;
	report_note("saved to %s", options->target);
	if (review_has_mounts(sandbox))
		report_note(COW_HELD_NOTE, "save");
	return true;
}
