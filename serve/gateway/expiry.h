/* The gateway's own work: ending sandboxes whose time is up, and mending after a kill. */
#ifndef ESQ_SERVE_GATEWAY_EXPIRY_H
#define ESQ_SERVE_GATEWAY_EXPIRY_H

#include "util/err.h"

/*
 * Before the first request: removes what was half made or half removed, and holds the sandboxes to
 * what the operator allows now.
 */
bool recover_sandboxes(struct err *err);

/* Pauses or removes those that are due, each on a thread of its own. Call it often. */
void expire_sandboxes(void);

/* Blocks until those threads have ended. */
void await_expiry(void);

#endif
