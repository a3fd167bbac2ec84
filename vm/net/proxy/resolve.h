/* Name lookups that can be given up, which getaddrinfo alone cannot. */
#ifndef ESQ_VM_NET_PROXY_RESOLVE_H
#define ESQ_VM_NET_PROXY_RESOLVE_H

#include "vm/net/proxy/address.h"

/* Blocks, on any thread. Leaves the list empty if the name has no address. */
typedef void resolver_fn(const char *name, struct address_list *out);
resolver_fn system_resolver;

/* False if the deadline passed or the socket hangup_fd was shut down first. */
bool resolve(resolver_fn *resolver, const char *name, int hangup_fd, int64_t deadline,
	     struct address_list *out);

#endif
