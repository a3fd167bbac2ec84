/* A company's proxy, through which the host reaches the outside. */
#ifndef ESQ_VM_NET_PROXY_COMPANY_H
#define ESQ_VM_NET_PROXY_COMPANY_H

#include "util/err.h"
#include "vm/net/proxy/policy.h"

/* Borrowed strings. Zero is no such proxy. */
struct company_proxy {
	const char *for_http, *for_others;
	const char *bypass; /* as in NO_PROXY */
};

/* setting is a URL, "env" for the host's usual variables, or NULL. */
bool company_proxy_read(const char *setting, struct company_proxy *out, struct err *err);

/* The proxy's URL, or NULL if the origin is contacted directly. */
const char *company_proxy_for(const struct company_proxy *company, const struct rule *rule,
			      const struct origin *origin);

#endif
