#include "serve/api/routes.h"

#include "util/text.h"

static const struct route routes[] = {
	{ "/health", "GET", ACCESS_PROGRAMS, 0, route_health },
	{ "/mounts", "GET", ACCESS_PROGRAMS, 0, route_mounts },
	{ "/exec", "POST", ACCESS_PROGRAMS, 0, route_exec },
	{ "/exec/ws", "GET", ACCESS_TERMINAL, 0, route_exec_ws },
	{ "/codex", "GET", ACCESS_PROGRAMS, 0, route_codex },

	{ "/", "GET", ACCESS_PAGE, ROUTE_NO_LEASE, route_terminal_page },
	{ "/terminal.js", "GET", ACCESS_PAGE, ROUTE_NO_LEASE, route_web_file },
	{ "/assets/*", "GET", ACCESS_PAGE, ROUTE_NO_LEASE, route_web_file },
	{ "/xterm/*", "GET", ACCESS_PAGE, 0, route_xterm_file },
	{ "/proxy", "GET", ACCESS_PAGE, 0, route_proxy_page },
	{ "/proxy/api", "GET, PUT", ACCESS_PROXY_TOKEN, 0, route_proxy_api },

	{ "/page/xterm", "POST", ACCESS_PAGE_KEY, 0, route_xterm_fetch },
	{ "/page/process", "GET", ACCESS_PAGE_KEY, 0, route_process },
	{ "/page/checkpoints", "GET", ACCESS_PAGE_KEY, ROUTE_NO_LEASE, route_checkpoint_list },
	{ "/page/checkpoints", "POST", ACCESS_PAGE_KEY, 0, route_checkpoint_take },
	{ "/page/revert", "POST", ACCESS_PAGE_KEY, ROUTE_NO_LEASE, route_revert },
	{ "/page/diff", "POST", ACCESS_PAGE_KEY, 0, route_page_diff },
	{ "/page/allow", "POST", ACCESS_PAGE_KEY, 0, route_network_allow },
	{ "/esq/v1/network", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_network_status },
	{ "/esq/v1/network/ports", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_publish },
	{ "/esq/v1/network/ports/*", "DELETE", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_unpublish },
	{ "/esq/v1/network/hold", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_hold_ports },
	{ "/esq/v1/users", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_users },
	{ "/esq/v1/users", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_add_user },
	{ "/esq/v1/users/remove", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_remove_user },

	{ "/esq/v1/status", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY | ROUTE_NO_LEASE,
	  route_status },
	{ "/esq/v1/ping", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_ping },
	{ "/esq/v1/stop", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY | ROUTE_NO_LEASE, route_stop },
	{ "/esq/v1/port", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_open_port },
	{ "/esq/v1/port", "DELETE", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY | ROUTE_NO_LEASE,
	  route_close_port },
	{ "/esq/v1/checkpoints", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY | ROUTE_NO_LEASE,
	  route_checkpoint_list },
	{ "/esq/v1/checkpoints", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_checkpoint_take },
	{ "/esq/v1/checkpoints/*", "DELETE", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY,
	  route_checkpoint_delete },
	{ "/esq/v1/revert", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY | ROUTE_NO_LEASE,
	  route_revert },
	{ "/esq/v1/save", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_save },
	{ "/esq/v1/fork", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_fork },
	{ "/esq/v1/process", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_process },
	{ "/esq/v1/fs/*", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_files, 12 * MIB },
	{ "/esq/v1/network/log", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_network_log },
	{ "/esq/v1/network/allow", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_network_allow },
	{ "/esq/v1/network/keys", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_network_keys },
	{ "/esq/v1/mount", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_mount },
	{ "/esq/v1/unmount", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_unmount },
	{ "/esq/v1/copy", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_copy },
	{ "/esq/v1/diff", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_diff },
	{ "/esq/v1/apply", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_apply },
	{ "/esq/v1/discard", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_discard },
	{ "/esq/v1/commits", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_commits },
	{ "/esq/v1/keep", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_keep },
	{ "/esq/v1/desktop/size", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_desktop_size },
	{ "/esq/v1/desktop/screenshot", "GET", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY,
	  route_desktop_screenshot },
	{ "/esq/v1/desktop/*", "POST", ACCESS_PROGRAMS, ROUTE_UNIX_ONLY, route_desktop_action },
};

struct site owner_site(struct server *server)
{
	return (struct site){ routes, ARRAY_SIZE(routes), server_tokens(server), server };
}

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

	for (const struct route *route = site->routes; route < site->routes + site->route_count;
	     route++) {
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
