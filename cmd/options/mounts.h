/* The options that share host directories with a VM. */
#ifndef ESQ_CMD_OPTIONS_MOUNTS_H
#define ESQ_CMD_OPTIONS_MOUNTS_H

#include "cmd/cli/command.h"
#include "sandbox/spec.h"

extern const struct opt_group mount_option_group;

/* --hide and --guest-only, which `esq mount` takes too. */
extern const struct opt_group mount_pattern_option_group;

/* Adds a mount as that option would, following its path now. The spec has its other fields. */
bool spec_take_mount(struct sandbox_spec *spec, const char *option, const char *text,
		     struct err *err);

/* The same for each that was given. Without plain_too, --mount is left to cmd/options/sbx.h. */
bool spec_take_mounts(struct sandbox_spec *spec, const struct args *args, bool plain_too,
		      struct err *err);

/* A plain --mount means one thing here and another there, so this says what each became. */
void note_plain_mounts(const struct args *args, const struct mount_list *mounts);

/* Adds a path to a request for an owner. JSON cannot carry one that is not UTF-8. */
bool add_path_field(cJSON *request, const char *key, const char *path, struct err *err);

#endif
