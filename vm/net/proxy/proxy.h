/*
 * The egress proxy. It serves connected sockets, each on a thread of its own, and knows nothing of
 * the VM they come from. Any thread may call, except to free. SIGPIPE must be ignored.
 */
#ifndef ESQ_VM_NET_PROXY_PROXY_H
#define ESQ_VM_NET_PROXY_PROXY_H

#include "util/json.h"
#include "vm/net/proxy/resolve.h"

#define PROXY_CONNECTION_LIMIT 64

struct ca;
struct event_log;
struct policy;
struct proxy;

/* Strings are borrowed and must outlive the proxy. All but the policy may be zero. */
struct proxy_config {
	struct policy *policy; /* the proxy takes a reference of its own */
	const char *ca_file;
	const char *upstream_proxy;
	const char *upstream_ca;
	resolver_fn *resolver;
	int64_t connect_ms; /* for each of a lookup and a connection, with its TLS handshake */
	int64_t idle_ms;
};

struct proxy *proxy_new(const struct proxy_config *config, struct err *err);

/* Closes every connection and waits for their threads. Accepts NULL. */
void proxy_free(struct proxy *proxy);

/* Opens a non-blocking socket as vm_connect_if_served does. */
struct guest_dialer {
	int (*dial)(uint32_t address, uint16_t port, void *context);
	void *context;
};

/* From now on, requests for the loopback go to the guest's own server where there is one. */
void proxy_set_guest(struct proxy *proxy, struct guest_dialer guest);

/* Takes the socket over. Does not block. */
void proxy_serve(struct proxy *proxy, int socket);

/* Made or loaded by the first call, and owned by the proxy. */
struct ca *proxy_ca(struct proxy *proxy, struct err *err);

struct event_log *proxy_events(struct proxy *proxy);

/* The current policy, which the caller releases. */
struct policy *proxy_policy(struct proxy *proxy);

/*
 * Swaps the policy and closes every open connection; after a failure nothing has changed. A client
 * that is not trusted gains no power over the host (vm/net/proxy/grants.h).
 */
bool proxy_replace_policy(struct proxy *proxy, const cJSON *document, bool trusted,
			  struct err *err);

/* Adds origins and presets (vm/net/proxy/allow.h) for a trusted client. Connections stay open. */
bool proxy_allow(struct proxy *proxy, const char *words, struct err *err);

/* Takes them out again, as allow_remove does, and closes every open connection. */
bool proxy_deny(struct proxy *proxy, const char *words, struct err *err);

/* As proxy_allow, for a credential with a secretEnv, whose secret is then kept in memory only. */
bool proxy_add_credential(struct proxy *proxy, const char *url, const cJSON *credential,
			  const char *secret, struct err *err);

#endif
