/* The variables that a guest's command gets from this side. */
#ifndef ESQ_CMD_OPTIONS_VARIABLES_H
#define ESQ_CMD_OPTIONS_VARIABLES_H

#include "cmd/cli/command.h"
#include "util/strlist.h"

/* clang-format off */
#define ENV_FILE_OPTION \
	{ "env-file", 0, "FILE", "Take each line of this file as an --env; repeatable", COMPLETE_FILE }
/* clang-format on */

/* Each is NAME=VALUE, or NAME for its value here, if it has one. */
bool add_variables(struct strlist *env, const char *const *texts, struct err *err);

void add_terminal_type(struct strlist *env);

#endif
