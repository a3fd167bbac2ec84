/* --save and --compress, for a VM that would otherwise be thrown away. */
#ifndef ESQ_CMD_OPTIONS_SAVE_H
#define ESQ_CMD_OPTIONS_SAVE_H

#include "cmd/cli/command.h"
#include "vm/sandbox.h"

extern const struct opt_group save_option_group;

/* Zero saves nothing. */
struct save_options {
	char *target;
	bool compress;
};

/* Checks the place now, so that no work is done for a save that cannot be written. */
bool save_options_from_args(struct save_options *options, const struct args *args, struct err *err);
void save_options_release(struct save_options *options);
#define auto_save_options_release save_options_release

/* Only sandbox_stop may follow. */
bool save_at_end(struct sandbox *sandbox, const struct save_options *options, struct err *err);

#endif
