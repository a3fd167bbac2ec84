/* --save and --compress, for a VM that would otherwise be thrown away. */
#ifndef ESQ_CMD_OPTIONS_SAVE_H
#define ESQ_CMD_OPTIONS_SAVE_H

#include "cmd/cli/command.h"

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

#endif
