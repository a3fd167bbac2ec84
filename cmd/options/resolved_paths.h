/*
 * What a definition's paths led to when they were given. They are followed again at each start and
 * by `esq recreate`, and a guest may have changed the links and files since.
 */
#ifndef ESQ_CMD_OPTIONS_RESOLVED_PATHS_H
#define ESQ_CMD_OPTIONS_RESOLVED_PATHS_H

#include "cmd/cli/command.h"
#include "sandbox/definition.h"
#include "vm/mounts/options.h"

/* Records all of the definition's options, whose relative paths start in the current directory. */
void resolved_paths_record(struct definition *definition);
/* Holds each mount to the directory that it was. The mounts come from args, and borrow the paths.
 */
void resolved_paths_apply(const struct definition *definition, const struct args *args,
			  struct mount_options *mounts);
/*
 * Gives the definition the records of the options that it takes over from old. A file that has
 * changed needs the user's approval, unless granted is set. A no is ERR_USAGE.
 */
bool resolved_paths_inherit(struct definition *definition, const struct definition *old,
			    bool granted, struct err *err);

#endif
