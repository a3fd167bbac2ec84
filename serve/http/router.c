#include "serve/http/router.h"

#include "util/text.h"

static bool has_path(const struct route *route, const struct request *request)
{
	size_t fixed = strcspn(route->path, "*");

	if ((route->flags & ROUTE_UNIX_ONLY) && !request->on_unix_socket)
		return false;
	if (!route->path[fixed])
		return streq(route->path, request->path);
	return strncmp(route->path, request->path, fixed) == 0 && request->path[fixed];
}

static bool has_method(const struct route *route, const char *method)
{
	for (const char *at = route->methods; *at; at += strspn(at, ", ")) {
		size_t len = strcspn(at, ",");

		if (len == strlen(method) && memcmp(at, method, len) == 0)
			return true;
		at += len;
	}
	return false;
}

const struct route *route_find(struct request *request, struct err *err)
{
	AUTO(buf_release) struct buf allowed = { 0 };
	const struct site *site = request->site;
	const struct route *found = NULL;

	for (const struct route *route = site->routes; route->path; route++) {
		if (!has_path(route, request))
			continue;
		buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", route->methods);
		if (!found || !has_method(found, request->method))
			found = route;
	}
	if (!access_check(&request->headers, found ? found->access : ACCESS_PROGRAMS, site->tokens,
			  request->on_unix_socket, err)) {
		request->reply.status = 403;
		err_classify(err, ERR_FORBIDDEN);
		return NULL;
	}
	if (!found) {
		err_set(err, ERR_NOT_FOUND, "there is no such route");
		return NULL;
	}
	if (!has_method(found, request->method)) {
		reply_header(request, "Allow", allowed.data);
		request_refuse(request, 405, err, "this route takes only %s", allowed.data);
		return NULL;
	}
	request->tail = request->path + strcspn(found->path, "*");
	return found;
}
