#include "serve/http/router.h"

#include <microhttpd.h>

#include "util/text.h"

/* Returns what a final * matched, or the path's end; NULL if it is another path. */
static const char *match_path(const char *pattern, const char *path, struct strlist *segments)
{
	while (*pattern && *pattern != '*') {
		size_t len = strcspn(path, "/");

		if (*pattern == '{' && len) {
			if (segments)
				strlist_add_owned(segments, xstrndup(path, len));
			path += len;
			pattern += strlen("{}");
		} else if (*pattern++ != *path++) {
			return NULL;
		}
	}
	return !*pattern == !*path ? path : NULL;
}

static bool has_path(const struct route *route, const struct request *request)
{
	return (!(route->flags & ROUTE_UNIX_ONLY) || request->on_unix_socket) &&
	       match_path(route->path, request->path, NULL);
}

static bool has_method(const struct route *route, const char *method)
{
	for (const char *at = route->methods; *at; at += strspn(at, ", ")) {
		size_t len = strcspn(at, ",");

		if (len == strlen(method) && memcmp(at, method, len) == 0)
			return true;
		at += len;
	}
	return streq(route->methods, ANY_METHOD);
}

/* The row with the request's path and method, or else any with its path. */
static const struct route *nearest_row(const struct route *routes, const struct request *request)
{
	const struct route *found = NULL;

	for (const struct route *route = routes; route->path; route++)
		if (has_path(route, request) && (!found || !has_method(found, request->method)))
			found = route;
	return found;
}

static void refuse_method(const struct route *routes, struct request *request, struct err *err)
{
	AUTO(buf_release) struct buf allowed = { 0 };

	for (const struct route *route = routes; route->path; route++)
		if (has_path(route, request))
			buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", route->methods);
	reply_header(request, "Allow", allowed.data);
	request_refuse(request, 405, err, "this route takes only %s", allowed.data);
}

const struct route *route_match(const struct route *routes, struct request *request,
				struct err *err)
{
	const struct route *found = nearest_row(routes, request);

	if (!found) {
		err_set(err, ERR_NOT_FOUND, "there is no such route");
		return NULL;
	}
	if (!has_method(found, request->method)) {
		refuse_method(routes, request, err);
		return NULL;
	}
	request->tail = match_path(found->path, request->path, &request->segments);
	for (size_t i = 0; i < request->segments.count; i++) {
		char *segment = request->segments.items[i];
		size_t len = MHD_http_unescape(segment);

		if (len != strlen(segment)) {
			err_set(err, ERR_INVALID, "the path holds a NUL");
			return NULL;
		}
	}
	return found;
}

const struct route *route_find(struct request *request, struct err *err)
{
	const struct site *site = request->site;

	if (site->find_route)
		return site->find_route(request, err);

	const struct route *nearest = nearest_row(site->routes, request);

	if (access_check(&request->headers, nearest ? nearest->access : ACCESS_PROGRAMS,
			 site->tokens, request->on_unix_socket, err))
		return route_match(site->routes, request, err);
	request->reply.status = 403;
	err_classify(err, ERR_FORBIDDEN);
	return NULL;
}
