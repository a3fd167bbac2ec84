/* A command that needs a sandbox running, and stops it afterwards if it was the one to start it. */
#ifndef ESQ_SANDBOX_VISIT_H
#define ESQ_SANDBOX_VISIT_H

#include "sandbox/client.h"

/*
 * For a client that has joined. Starts the sandbox if need be. If it did, or is_new says that the
 * caller has, *started is the owner's process id; otherwise it is 0.
 */
bool visit_begin(const struct client *client, bool is_new, int64_t *started, struct err *err);

/* Why one that the visit started must go on running, or NULL. Newcomers then wait, and start it. */
const char *visit_reason_to_stay(const struct client *client, int64_t started);

#endif
