/*
 * Passes a request on to an HTTP server, and its reply back, as they come. The server is not
 * trusted: its reply is parsed and framed anew. A WebSocket becomes a tunnel.
 */
#ifndef ESQ_SERVE_GATEWAY_RELAY_H
#define ESQ_SERVE_GATEWAY_RELAY_H

#include "serve/gateway/call.h"

/* For one sandbox's ports, and as many for calls that run code: visitors take none of those. */
#define RELAY_LIMIT 256
#define RELAY_HEAD_LIMIT (32 * KIB)

/* How much of a reply is held while the request's body is still on its way. */
#define RELAY_EARLY_LIMIT MIB

/*
 * For the handler of a route with ROUTE_STREAMS_BODY, once the call has its sandbox. Each takes the
 * call's state. fields holds names and values in turn; those that frame the body are added here.
 */
bool relay_to_port(struct request *request, const struct strlist *fields, struct err *err);

/* A refusal by the owner becomes an error of the gateway's own, which names nothing of the host. */
bool relay_to_owner(struct request *request, const char *target, const struct strlist *fields,
		    struct err *err);

/* For any route: joins the client's WebSocket to one that is open already. Takes that socket. */
bool relay_websocket(struct request *request, int socket, struct err *err);

#endif
