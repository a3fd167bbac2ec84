#include "vm/build/host_route.h"

#include <curl/curl.h>
#include <poll.h>

#include "util/files.h"
#include "util/os.h"
#include "util/peer.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/proxy.h"

static void *accept_own_connections(void *context)
{
	const struct host_route *route = context;
	struct pollfd fds[] = { { route->stop[0], POLLIN }, { route->listener, POLLIN } };

	while (os_poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[0].revents) {
		AUTO(close) int socket = os_accept(route->listener);
		uid_t user;

		if (socket >= 0 && peer_user(socket, &user) && peer_is_own(user))
			proxy_serve(route->proxy, take_fd(&socket));
	}
	return NULL;
}

static bool open_port(struct host_route *route, struct err *err)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	const struct ca *ca = proxy_ca(route->proxy, err);

	if (!ca)
		return false;
	route->certificate = ca_certificate(ca);
	route->listener = os_socket(AF_INET);
	if (route->listener < 0 || bind(route->listener, (struct sockaddr *)&address, len) < 0 ||
	    listen(route->listener, SOMAXCONN) < 0 ||
	    getsockname(route->listener, (struct sockaddr *)&address, &len) < 0 ||
	    !os_pipe(route->stop))
		return err_sys(err, errno, "cannot open a port for the proxy");
	set_nonblocking(route->listener);
	route->port = ntohs(address.sin_port);
	route->has_thread = thread_create(&route->thread, accept_own_connections, route, err);
	return route->has_thread;
}

bool host_route_open(struct host_route *route, const struct network_options *options,
		     struct err *err)
{
	return (route->network = network_create(options, err)) &&
	       (!(route->proxy = network_proxy(route->network)) || open_port(route, err));
}

void host_route_release(struct host_route *route)
{
	close_fd(&route->stop[1]);
	if (route->has_thread)
		pthread_join(route->thread, NULL);
	close_fd(&route->stop[0]);
	close_fd(&route->listener);
	network_destroy(route->network);
}

void host_route_take(void *curl, const void *context)
{
	const struct host_route *route = context;

	/* The user's logins are not for a stranger's file. */
	curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_IGNORED);
	if (!route->proxy)
		return;

	struct curl_blob roots = { (void *)route->certificate, strlen(route->certificate),
				   CURL_BLOB_COPY };
	AUTO(free) char *address = xasprintf("http://127.0.0.1:%u", route->port);

	curl_easy_setopt(curl, CURLOPT_PROXY, address);
	curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
	curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &roots);
}
