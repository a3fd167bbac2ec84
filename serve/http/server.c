#include "serve/http/server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "sandbox/owner.h"
#include "serve/http/listener.h"
#include "serve/http/server_private.h"
#include "util/files.h"
#include "util/os.h"

static bool flag_open(struct flag *flag)
{
	if (!os_pipe(flag->fds))
		return false;
	set_nonblocking(flag->fds[0]);
	set_nonblocking(flag->fds[1]);
	return true;
}

static void server_free(struct server *server)
{
	for (int end = 0; end < 2; end++) {
		close_fd(&server->interrupted.fds[end]);
		close_fd(&server->revoked.fds[end]);
		close_fd(&server->closed.fds[end]);
	}
	pthread_cond_destroy(&server->changed);
	pthread_mutex_destroy(&server->lock);
	free(server);
}

static struct site site_of(struct server *server)
{
	return (struct site){ server->routes, &server->tokens, server };
}

struct server *server_open(const struct owner *owner, const struct route *routes, struct err *err)
{
	struct server *server = xcalloc(1, sizeof(*server));

	server->owner = owner;
	server->routes = routes;
	server->interrupted = server->revoked = server->closed = (struct flag){ { -1, -1 } };
	pthread_mutex_init(&server->lock, NULL);
	pthread_cond_init(&server->changed, NULL);
	access_tokens_init(&server->tokens);
	if (flag_open(&server->interrupted) && flag_open(&server->revoked) &&
	    flag_open(&server->closed)) {
		int socket = owner_listen(owner, err);

		if (socket >= 0)
			server->local = listener_start(site_of(server), socket, true, err);
	} else {
		err_sys(err, errno, "cannot start the server");
	}
	if (server->local)
		return server;
	server_free(server);
	return NULL;
}

struct vm *server_close(struct server *server, const struct err *reason)
{
	server_end_leases(server, reason);
	listener_stop(server->tcp);
	listener_stop(server->local);

	/* A request that had withdrawn the sandbox has provided the next one by now. */
	struct vm *vm = server->vm;

	server_free(server);
	return vm;
}

static bool port_error(struct err *err, int error, uint16_t port)
{
	err_sys(err, error, "cannot listen on 127.0.0.1:%u", port);
	if (error == EADDRINUSE || error == EACCES)
		err_hint(err, "choose another port with --port N, or any free one with --port 0");
	return false;
}

int server_reserve_port(uint16_t port, struct err *err)
{
	AUTO(close) int socket = os_socket(AF_INET);
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};

	if (socket < 0 || !os_bind(socket, (struct sockaddr *)&address, sizeof(address))) {
		port_error(err, errno, port);
		return -1;
	}
	return take_fd(&socket);
}

bool server_listen(int socket, uint16_t *port, struct err *err)
{
	struct sockaddr_in address = { 0 };

	if (getsockname(socket, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) ||
	    listen(socket, SOMAXCONN) < 0)
		return port_error(err, errno, ntohs(address.sin_port));
	*port = ntohs(address.sin_port);
	return true;
}

static bool open_port(struct server *server, int *socket, struct err *err)
{
	if (server->closing)
		return err_set(err, ERR_CONFLICT, "cannot open a port: the server is stopping");
	if (server->tcp)
		return err_set(err, ERR_CONFLICT, "cannot open a second port: port %u is open",
			       server->port);
	if (!server_listen(*socket, &server->port, err))
		return false;
	server->tcp = listener_start(site_of(server), take_fd(socket), false, err);
	return server->tcp != NULL;
}

bool server_open_port(struct server *server, int socket, struct err *err)
{
	pthread_mutex_lock(&server->lock);
	bool opened = open_port(server, &socket, err);
	pthread_mutex_unlock(&server->lock);
	close_fd(&socket);
	return opened;
}

uint16_t server_port(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	uint16_t port = server->tcp ? server->port : 0;
	pthread_mutex_unlock(&server->lock);
	return port;
}

void server_close_port(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	struct listener *tcp = server->closing ? NULL : take_ptr(&server->tcp);
	pthread_mutex_unlock(&server->lock);
	listener_stop(tcp);
}

void server_describe(struct server *server, cJSON *object)
{
	pthread_mutex_lock(&server->lock);
	if (server->tcp) {
		AUTO(free) char *url = xasprintf("http://127.0.0.1:%u", server->port);
		AUTO(free) char *page = xasprintf("%s/#key=%s", url, server->tokens.page_key);

		json_add_string(object, "url", url);
		json_add_string(object, "pageUrl", page);
	}
	json_add_bool(object, "ready", server->vm != NULL);
	pthread_mutex_unlock(&server->lock);
	json_add_int(object, "pid", getpid());
	json_add_string(object, "socket", server->owner->socket);
}

const struct owner *server_owner(const struct server *server)
{
	return server->owner;
}
