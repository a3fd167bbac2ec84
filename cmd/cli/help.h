/* Help text, made from the command table. */
#ifndef ESQ_CMD_CLI_HELP_H
#define ESQ_CMD_CLI_HELP_H

#include <stdio.h>

#include "cmd/cli/command.h"

/* path is the words that name the command, as in struct args. */
void print_help(FILE *to, const struct command *command, const char *path);

#endif
