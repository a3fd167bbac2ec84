/* From a command line to a sandbox's definition, and back to the options of its VM. */
#ifndef ESQ_CMD_OPTIONS_DEFINITION_H
#define ESQ_CMD_OPTIONS_DEFINITION_H

#include "cmd/options/vm.h"
#include "sandbox/definition.h"

/* --max-processes, --codex-pty. */
extern const struct opt_group server_option_group;

/* The options for attaching that a definition may keep; see cmd/options/defaults.h. */
extern const struct opt_group default_option_group;

/* The groups whose options a definition keeps. */
#define DEFINITION_OPTION_GROUPS VM_OPTION_GROUPS, &server_option_group

/* A definition of now and here, with each of those options that was given. */
bool definition_from_args(struct definition *definition, const struct args *args, struct err *err);

/* The options borrow from args, which borrows from the definition. Release args in any case. */
bool definition_to_options(const struct definition *definition, struct args *args,
			   struct vm_options *options, struct err *err);

/* The cache and the downloads that the definition chose. */
bool definition_open_store(const struct definition *definition, struct store *store,
			   struct err *err);

/* Reads both VM_OPTION_GROUPS and server_option_group. */
bool server_options_from_args(struct vm_options *options, const struct args *args, struct err *err);

/* Each start follows the paths anew, so none may leave a writable mount through a link. */
bool check_mount_links(const struct mount_options *mounts, struct err *err);

#endif
