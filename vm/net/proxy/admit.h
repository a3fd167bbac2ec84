/* Judges a request against the policy. On success the exchange has its origin and its rule. */
#ifndef ESQ_VM_NET_PROXY_ADMIT_H
#define ESQ_VM_NET_PROXY_ADMIT_H

#include "vm/net/proxy/exchange.h"

#define HOST_FORM "an address or a lower-case name with no underscore or final dot"

/* Fails the exchange because no rule allows its origin. */
bool deny_origin(struct exchange *exchange);

/* The rule is a tunnel's, that of an http or https origin, or the public one. */
bool admit_connect(struct exchange *exchange);

/* connected is the origin that the connection was opened to, or NULL. */
bool admit_request(struct exchange *exchange, const struct origin *connected);

#endif
