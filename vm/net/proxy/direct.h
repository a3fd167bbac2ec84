/*
 * A connection on which the guest speaks as if to the server itself: one that it made directly, or
 * a CONNECT that has been answered. Only its first bytes tell which protocol it carries.
 */
#ifndef ESQ_VM_NET_PROXY_DIRECT_H
#define ESQ_VM_NET_PROXY_DIRECT_H

#include "vm/net/proxy/exchange.h"

/* Reads the line that the agent puts before a direct connection into the exchange's origin. */
bool direct_read_destination(struct exchange *exchange);

/*
 * Gives the exchange's origin the scheme that the guest speaks, and finds its rule, which may be
 * NULL. Waits for the first bytes unless a tunnel's rule settles the matter.
 */
void direct_find_protocol(struct exchange *exchange);

/* Whether an http or https rule names the exchange's host and port. */
bool direct_has_web_rule(const struct exchange *exchange);

/* By when a client of the exchange's origin must speak, or be taken to wait for the server. */
int64_t direct_deadline(const struct exchange *exchange);

/* Queues the failure of a tunnel in the client's own protocol, if that is SSH or PostgreSQL's. */
void direct_refuse(struct exchange *exchange);

#endif
