/* One listening socket, served by libmicrohttpd: it reads requests and runs their routes. */
#ifndef ESQ_SERVE_HTTP_LISTENER_H
#define ESQ_SERVE_HTTP_LISTENER_H

#include "serve/http/request.h"

struct listener;

/* Takes the socket, also on failure. Over TCP, only serve/http/allowed_users.h's users reach a
 * route. */
struct listener *listener_start(struct site site, int socket, bool is_unix, struct err *err);

/* Gives replies a moment to go out, then blocks until every handler has returned. Accepts NULL. */
void listener_stop(struct listener *listener);

#endif
