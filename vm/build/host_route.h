/* Lets a download of the host's reach only what a guest could, by way of the guest's proxy. */
#ifndef ESQ_VM_BUILD_HOST_ROUTE_H
#define ESQ_VM_BUILD_HOST_ROUTE_H

#include "util/thread.h"
#include "vm/net/network.h"

/* It opens a port, since libcurl 7.88 cannot take a socket that is connected already. */
struct host_route {
	struct network *network;
	struct proxy *proxy; /* NULL with a network card, which has no limits */
	const char *certificate;
	int listener, stop[2];
	uint16_t port;
	pthread_t thread;
	bool has_thread;
};

#define HOST_ROUTE_INIT ((struct host_route){ .listener = -1, .stop = { -1, -1 } })

/* Release it after a failure too. */
bool host_route_open(struct host_route *route, const struct network_options *options,
		     struct err *err);
void host_route_release(struct host_route *route);
#define auto_host_route_release host_route_release

/* A download's adjust, with the route as its context. */
void host_route_take(void *curl, const void *context);

#endif
