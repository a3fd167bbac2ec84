/* One listening socket, served by libmicrohttpd: it reads requests and runs their routes. */
#ifndef ESQ_SERVE_LISTENER_H
#define ESQ_SERVE_LISTENER_H

#include "util/err.h"

struct listener;
struct server;

/* Takes the socket, also on failure. */
struct listener *listener_start(struct server *server, int socket, bool is_unix, struct err *err);

/* Gives replies a moment to go out, then blocks until every handler has returned. Accepts NULL. */
void listener_stop(struct listener *listener);

#endif
