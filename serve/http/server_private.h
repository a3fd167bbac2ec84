/* What server.c, which has the listeners, shares with leases.c, which they call. */
#ifndef ESQ_SERVE_HTTP_SERVER_PRIVATE_H
#define ESQ_SERVE_HTTP_SERVER_PRIVATE_H

#include <pthread.h>

#include "serve/http/server.h"

/* A pipe that is readable while raised. */
struct flag {
	int fds[2];
};

struct server {
	const struct owner *owner;
	const struct route *routes;
	struct access_tokens tokens;
	struct flag interrupted, revoked, closed;
	struct listener *local;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct listener *tcp;
	uint16_t port;
	struct vm *vm; /* NULL while it starts or is replaced */
	unsigned leases, uses;
	int64_t last_use;
	bool closing;
	struct err revocation;
};

/* Revokes every lease for good, and blocks until all are released. */
void server_end_leases(struct server *server, const struct err *reason);

#endif
