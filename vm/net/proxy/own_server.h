/*
 * Requests for a server in the guest itself, which come here only because a client obeys the proxy
 * variables. They go back as they are, unjudged and unlogged, since nothing leaves the guest.
 */
#ifndef ESQ_VM_NET_PROXY_OWN_SERVER_H
#define ESQ_VM_NET_PROXY_OWN_SERVER_H

#include "vm/net/proxy/exchange.h"
#include "vm/net/proxy/proxy.h"

/* The connection to one, which the client's next request may use again. Zero is none. */
struct own_server {
	struct origin origin;
	struct wire wire;
};

/*
 * Whether the request is for the loopback, and a server in the guest has taken the connection. If
 * the guest does not say, the exchange fails.
 */
bool own_server_reach(struct own_server *server, const struct guest_dialer *guest,
		      struct exchange *exchange);

/* Carries bytes both ways. True once the head of another request has come, false at the end. */
bool own_server_relay(struct own_server *server, struct exchange *exchange);

void own_server_close(struct own_server *server);

#endif
