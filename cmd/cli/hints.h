/* The next step after a word that the parser does not know. Each returns false. */
#ifndef ESQ_CMD_CLI_HINTS_H
#define ESQ_CMD_CLI_HINTS_H

#include "cmd/cli/command.h"

bool hint_help(const struct args *args, struct err *err);

/* For an operand too many. */
bool hint_stray_word(const struct args *args, struct err *err);

bool hint_unknown_command(const struct args *args, const char *name, struct err *err);

/* typed has its dashes and no value. may_be_stray says that it could be meant for a program. */
bool hint_unknown_option(const struct args *args, const char *typed, bool may_be_stray,
			 struct err *err);

#endif
