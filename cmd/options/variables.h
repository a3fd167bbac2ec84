/* The variables that a guest's command gets from this side. */
#ifndef ESQ_CMD_OPTIONS_VARIABLES_H
#define ESQ_CMD_OPTIONS_VARIABLES_H

#include "util/err.h"
#include "util/strlist.h"

/* Each is NAME=VALUE, or NAME for its value here, if it has one. */
bool add_variables(struct strlist *env, const char *const *texts, struct err *err);

void add_terminal_type(struct strlist *env);

#endif
