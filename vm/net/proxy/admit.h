/* Judges a request against the policy. On success the exchange has its origin and its rule. */
#ifndef ESQ_VM_NET_PROXY_ADMIT_H
#define ESQ_VM_NET_PROXY_ADMIT_H

#include "vm/net/proxy/exchange.h"

/* The rule is a tunnel's, or that of an https origin. */
bool admit_connect(struct exchange *exchange);

/* connected is the origin of the CONNECT that the request came through, or NULL. */
bool admit_request(struct exchange *exchange, const struct origin *connected);

#endif
