/* A URL of ADD. The host fetches it, so that no image needs a client, but by the guest's rules. */
#include "vm/build/builder.h"

#include <curl/curl.h>
#include <poll.h>

#include "image/fetch/download.h"
#include "util/files.h"
#include "util/os.h"
#include "util/peer.h"
#include "util/thread.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/proxy.h"

/* A port for the proxy, since libcurl 7.88 cannot take a socket that is connected already. */
struct route {
	struct proxy *proxy; /* NULL with a network card, which has no limits */
	const char *certificate;
	int listener, stop[2];
	uint16_t port;
	pthread_t thread;
	bool has_thread;
};

static void *accept_own_connections(void *context)
{
	const struct route *route = context;
	struct pollfd fds[] = { { route->stop[0], POLLIN }, { route->listener, POLLIN } };

	while (os_poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[0].revents) {
		AUTO(close) int socket = os_accept(route->listener);
		uid_t user;

		if (socket >= 0 && peer_user(socket, &user) && peer_is_own(user))
			proxy_serve(route->proxy, take_fd(&socket));
	}
	return NULL;
}

static bool open_route(struct route *route, struct err *err)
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

static void route_release(struct route *route)
{
	close_fd(&route->stop[1]);
	if (route->has_thread)
		pthread_join(route->thread, NULL);
	close_fd(&route->stop[0]);
	close_fd(&route->listener);
}
#define auto_route_release route_release

static void take_route(void *curl, const void *context)
{
	const struct route *route = context;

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

static bool fetch(const struct builder *builder, struct download download, const char *path,
		  struct err *err)
{
	AUTO(network_destroy) struct network *network = network_create(&builder->network, err);
	AUTO(route_release) struct route route = { .listener = -1, .stop = { -1, -1 } };
	struct err refusal = { 0 };

	if (!network || ((route.proxy = network_proxy(network)) && !open_route(&route, err)))
		return false;
	download.adjust = take_route;
	download.context = &route;
	return download_file(&download, path, err) ||
	       (!network_all_succeeded(network, &refusal) &&
		err_hint(err, "%.300s; --allow lets the build reach more", refusal.message));
}

/* The last name in the URL's path, if that can be a file's. */
static char *file_name(const char *url)
{
	AUTO(free) char *bare = url_without_secrets(url);
	const char *path = strchr(strstr(bare, "://") + strlen("://"), '/');
	const char *name = path ? path_name(path) : "";

	return xstrdup(name[strspn(name, ".")] ? name : "download");
}

char *builder_download(struct builder *builder, const char *url, const char *sha256,
		       struct err *err)
{
	AUTO(free) char *wanted = xasprintf("%s %s", url, sha256 ? sha256 : "");
	AUTO(free) char *dir =
		path_join(builder->workshop, short_digest(wanted, strlen(wanted)).text);
	AUTO(free) char *name = file_name(url);
	AUTO(free) char *path = path_join(dir, name);

	/* A build ends at its first failure, so a file that is there is whole. */
	if (path_exists(path) ||
	    (make_dirs(dir, err) &&
	     fetch(builder, (struct download){ url, name, .sha256 = sha256 }, path, err)))
		return take_ptr(&path);
	return NULL;
}
