/* Which sandbox is meant by a command that takes [NAME], --fresh and the VM options. */
#ifndef ESQ_CMD_OPTIONS_TARGET_H
#define ESQ_CMD_OPTIONS_TARGET_H

#include "cmd/cli/command.h"
#include "sandbox/client.h"

/* Docker takes an image where esq takes a sandbox's name. */
bool looks_like_image(const char *word);

/* Leaves *client NULL if the command is to get a VM of its own. */
bool choose_sandbox(const struct args *args, struct client **client, struct err *err);

#endif
