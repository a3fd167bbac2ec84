/* `esq serve --write-setup DIR`: a starter policy and each agent's settings, as files. */
#ifndef ESQ_CMD_CODING_AGENTS_WRITE_SETUP_H
#define ESQ_CMD_CODING_AGENTS_WRITE_SETUP_H

#include "cmd/cli/command.h"

/* For a server on that port, of the current directory. Writes nothing if anything is in the way. */
bool write_setup(const struct args *args, uint16_t port, struct err *err);

#endif
