/* The rows of a table of routes, and finding the one for a request. */
#ifndef ESQ_SERVE_HTTP_ROUTER_H
#define ESQ_SERVE_HTTP_ROUTER_H

#include "serve/http/request.h"

#define ROUTE_DEFAULT_MAX_BODY (256 * KIB)
#define ANY_METHOD "*"

enum {
	ROUTE_UNIX_ONLY = 1, /* it has power over the host, so on TCP it does not exist */
	ROUTE_NO_LEASE = 2, /* it runs even while there is no sandbox, and gets none */

	/*
	 * Its handler runs before the body, of any size, and sets request->take_body. If it makes
	 * a reply instead, or either fails, the rest of the body is dropped.
	 */
	ROUTE_STREAMS_BODY = 4,
};

struct route {
	const char *path; /* {} matches one segment, and a final * one or more characters */
	const char *methods; /* such as "GET, PUT"; several rows may share a path */
	enum access_rule access;
	unsigned flags;
	route_fn *handler;
	size_t max_body; /* 0 for the default */
};

/* Applies the access rule, then finds the row. NULL with the reply's status set on a refusal. */
const struct route *route_find(struct request *request, struct err *err);

/* Only finds the row, for a site that has judged the sender itself. */
const struct route *route_match(const struct route *routes, struct request *request,
				struct err *err);

#endif
