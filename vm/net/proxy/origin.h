/* Origins in their one canonical spelling, so that comparing them is comparing text. */
#ifndef ESQ_VM_NET_PROXY_ORIGIN_H
#define ESQ_VM_NET_PROXY_ORIGIN_H

#include "util/text.h"

#define HOST_NAME_LIMIT 253

/* The host's loopback, even where the guest has a server on the same port. */
#define HOST_ALIAS "host.esq.internal"

enum scheme {
	SCHEME_HTTP,
	SCHEME_HTTPS,
	SCHEME_TCP, /* a tunnel; it has no default port */
};

struct origin {
	enum scheme scheme;
	uint16_t port;
	bool is_address;
	char host[HOST_NAME_LIMIT + 1]; /* IPv6 without its brackets */
	char text[HOST_NAME_LIMIT + 16]; /* such as https://example.org:8443 */
};

/* Reads host[:port]. An explicit default port is the one departure from canonical form it takes. */
bool origin_from_authority(enum scheme scheme, const char *authority, size_t len,
			   struct origin *out);

/* Reads the origin of an http or https URL. Returns what follows it, or NULL. */
const char *origin_from_url(const char *url, struct origin *out);

/* The same host and port. */
struct origin origin_with_scheme(const struct origin *origin, enum scheme scheme);

/* The origin's text after the scheme. */
const char *origin_authority(const struct origin *origin);

/* Whether host is a name below parent. */
bool is_subdomain(const char *host, const char *parent);

#endif
