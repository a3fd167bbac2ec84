/* Manual pages, made from the command table. */
#ifndef ESQ_CMD_CLI_MAN_H
#define ESQ_CMD_CLI_MAN_H

#include "cmd/cli/command.h"

/* Writes esq.1 and a page for each command, such as esq-image-ls.1, into a directory. */
bool write_man_pages(const struct command *root, const char *dir, struct err *err);

#endif
