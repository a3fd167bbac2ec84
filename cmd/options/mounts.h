/* The options that share host directories with a VM. */
#ifndef ESQ_CMD_OPTIONS_MOUNTS_H
#define ESQ_CMD_OPTIONS_MOUNTS_H

#include "cmd/cli/command.h"
#include "util/json.h"
#include "vm/mounts/options.h"

extern const struct opt_group mount_option_group;

/* --hide and --guest-only, which `esq mount` takes too. */
extern const struct opt_group mount_pattern_option_group;

/* Adds what was given of both groups. */
bool mount_options_from_args(struct mount_options *options, const struct args *args,
			     struct err *err);

bool mount_options_add(struct mount_options *options, const char *text, enum mount_mode mode,
		       struct err *err);

/* Adds a path to a request for an owner. JSON cannot carry one that is not UTF-8. */
bool add_path_field(cJSON *request, const char *key, const char *path, struct err *err);

#endif
