/* Connections to servers, through libcurl, and only ever to an address that a rule permits. */
#ifndef ESQ_VM_NET_PROXY_UPSTREAM_H
#define ESQ_VM_NET_PROXY_UPSTREAM_H

#include <curl/curl.h>

#include "vm/net/proxy/exchange.h"
#include "vm/net/proxy/proxy.h"

/* The settings, and the idle connections that later requests reuse. Any thread may call. */
struct upstreams;

/* A handle for one origin under one policy. One thread at a time may use it. */
struct upstream;

struct upstreams *upstreams_new(const struct proxy_config *config, struct err *err);

/* Accepts NULL. Close every upstream first. */
void upstreams_free(struct upstreams *upstreams);

/* Closes the idle connections, and from now on keeps only those made under this policy. */
void upstreams_set_policy(struct upstreams *upstreams, const struct policy *policy);

/* Looks the exchange's origin up and judges its addresses. NULL once the exchange has failed. */
struct upstream *upstream_open(struct upstreams *upstreams, struct exchange *exchange);

/* Keeps the connection for another request if it can take one. */
void upstream_close(struct upstream *upstream);
DEFINE_AUTO(upstream_close, struct upstream *)

/* The handle, for the caller to describe its request on. */
CURL *upstream_handle(const struct upstream *upstream);

/* Whether requests go to a company proxy in the clear, and so need whole URLs. */
bool upstream_needs_whole_url(const struct upstream *upstream);

struct progress {
	uint64_t activity; /* the request's callbacks add to it, to show that bytes are moving */

	/* Called when they have paused. Returns by when to call it again, or NO_DEADLINE. */
	int64_t (*on_pause)(void *context);
	void *context;
};

/* Runs the request to its end, sending on whatever the callbacks queue for the guest. */
bool upstream_transfer(struct upstream *upstream, struct exchange *exchange,
		       const struct progress *progress);

/* Only connects, with TLS for https. Returns the socket to poll for curl_easy_send, or -1. */
int upstream_connect(struct upstream *upstream, struct exchange *exchange);

#endif
