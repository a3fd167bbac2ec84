/* What `esq create`, `run` and `shell` change in a sandbox that exists. */
#ifndef ESQ_CMD_LIFECYCLE_REFRESH_H
#define ESQ_CMD_LIFECYCLE_REFRESH_H

#include "cmd/lifecycle/create.h"

/*
 * Gives a stopped sandbox whatever has changed in the config since it last looked, and the project,
 * ports, policy and defaults that are typed. Warns of all that it cannot take.
 */
bool refresh_sandbox(struct creation *creation, const struct client *client, struct err *err);

#endif
