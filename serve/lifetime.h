/* Ending a sandbox's run when its --ttl or its --idle-timeout has run out. */
#ifndef ESQ_SERVE_LIFETIME_H
#define ESQ_SERVE_LIFETIME_H

#include "sandbox/spec.h"
#include "serve/http/server.h"

struct ending {
	struct err reason; /* for the requests that are cut off */
	int presence; /* or -1. Newcomers wait until it is closed, and then find the sandbox stopped
		       */
};

/*
 * Blocks until server_interrupt, or until a limit of the spec's is reached, which fills *ending.
 * False if the guest is lost.
 */
bool serve_for_lifetime(struct server *server, const struct sandbox_spec *spec,
			struct ending *ending, struct err *err);

#endif
