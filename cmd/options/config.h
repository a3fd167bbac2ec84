/* Settings from the user's, the project's and --config's TOML files. Main thread only. */
#ifndef ESQ_CMD_OPTIONS_CONFIG_H
#define ESQ_CMD_OPTIONS_CONFIG_H

#include "cmd/cli/command.h"

/* Notes --config, acts on --trust-config, and has sandbox/client.h ask for names here. */
void config_init(const struct args *args);

/*
 * args, with the settings for which the command has an option and that no flag replaces. Checks
 * their values, and has the user approve a project's file if need be. The result lives until the
 * next call. A fault in a file is ERR_USAGE.
 */
const struct args *with_config(const struct args *args, struct err *err);

/* The same without asking for approval, for a command that only looks. */
const struct args *with_unapproved_config(const struct args *args, struct err *err);

/*
 * The same with only the keys about this machine, such as cache_dir and accel. Without may_ask, it
 * gives args itself if those need an approval.
 */
const struct args *with_host_config(const struct args *args, bool may_ask, struct err *err);

/* Whether the last file that sets the option is the project's, and whether it gives []. */
bool config_project_decides(const char *option);
bool config_empties(const char *option);

/* Leaves the project's file out from now on, for a sandbox that is another project's. */
void config_ignore_project(void);

/*
 * Sets *name to the files' `name`, or NULL. A project cannot name another project's sandbox, nor
 * without approval one that reaches out.
 */
bool config_name(const char **name, struct err *err);

/* A sandbox that was made under the name in the project's file may be found by it. */
bool config_note_made(const char *name, struct err *err);

/* The name that `esq run` gives this directory's sandbox if nothing else does. */
const char *directory_sandbox_name(void);

/*
 * Writes the sandbox's name and the flags of args to the project's file, if there is none. With
 * extend, an existing file gets the keys that it lacks.
 */
bool config_write(const struct args *args, const char *name, const char *agent, bool extend,
		  struct err *err);

#endif
