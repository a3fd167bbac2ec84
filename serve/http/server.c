#include "serve/http/server.h"

#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>

#include "sandbox/owner.h"
#include "serve/api/routes.h"
#include "serve/http/listener.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"

#define WIND_UP_MS 2000

/* A pipe that is readable while raised. */
struct flag {
	int fds[2];
};

struct server {
	const struct owner *owner;
	struct access_tokens tokens;
	struct flag interrupted, revoked, closed;
	struct listener *local;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	struct listener *tcp;
	uint16_t port;
	struct sandbox *sandbox; /* NULL while it starts or is replaced */
	unsigned leases;
	bool closing;
	struct err revocation;
};

static bool flag_open(struct flag *flag)
{
	if (!os_pipe(flag->fds))
		return false;
	set_nonblocking(flag->fds[0]);
	set_nonblocking(flag->fds[1]);
	return true;
}

static void flag_raise(const struct flag *flag)
{
	int saved = errno;

	/* A full pipe is raised already. */
	if (write(flag->fds[1], "", 1) < 0)
		errno = saved;
}

static void flag_lower(const struct flag *flag)
{
	char bytes[64];

	while (read(flag->fds[0], bytes, sizeof(bytes)) > 0)
		;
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

struct server *server_open(const struct owner *owner, struct err *err)
{
	struct server *server = xcalloc(1, sizeof(*server));

	server->owner = owner;
	server->interrupted = server->revoked = server->closed = (struct flag){ { -1, -1 } };
	pthread_mutex_init(&server->lock, NULL);
	pthread_cond_init(&server->changed, NULL);
	access_tokens_init(&server->tokens);
	if (flag_open(&server->interrupted) && flag_open(&server->revoked) &&
	    flag_open(&server->closed)) {
		int socket = owner_listen(owner, err);

		if (socket >= 0)
			server->local = listener_start(owner_site(server), socket, true, err);
	} else {
		err_sys(err, errno, "cannot start the server");
	}
	if (server->local)
		return server;
	server_free(server);
	return NULL;
}

/* A request such as a diff heeds no revocation, and would wait half an hour for a hung guest. */
static void give_up_if_hung(struct server *server)
{
	struct err failure;

	for (int64_t end = now_ms() + WIND_UP_MS; server->leases && now_ms() < end;) {
		pthread_mutex_unlock(&server->lock);
		poll(NULL, 0, 1);
		pthread_mutex_lock(&server->lock);
	}

	struct sandbox *sandbox = server->leases ? server->sandbox : NULL;

	pthread_mutex_unlock(&server->lock);
	if (sandbox && !sandbox_ping_or_give_up(sandbox, &failure))
		report_warning("%s", failure.message);
	pthread_mutex_lock(&server->lock);
}

/* Call with the lock held. */
static void revoke_leases(struct server *server, const struct err *reason)
{
	server->revocation = *reason;
	flag_raise(&server->revoked);
	pthread_cond_broadcast(&server->changed);
	if (server->closing)
		give_up_if_hung(server);
	while (server->leases)
		pthread_cond_wait(&server->changed, &server->lock);
}

struct sandbox *server_close(struct server *server, const struct err *reason)
{
	pthread_mutex_lock(&server->lock);
	server->closing = true;
	flag_raise(&server->closed);
	revoke_leases(server, reason);
	pthread_mutex_unlock(&server->lock);
	listener_stop(server->tcp);
	listener_stop(server->local);

	/* A request that had withdrawn the sandbox has provided the next one by now. */
	struct sandbox *sandbox = server->sandbox;

	server_free(server);
	return sandbox;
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

	if (socket < 0 || setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(socket, (struct sockaddr *)&address, sizeof(address)) < 0) {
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
	server->tcp = listener_start(owner_site(server), take_fd(socket), false, err);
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
	json_add_bool(object, "ready", server->sandbox != NULL);
	pthread_mutex_unlock(&server->lock);
	json_add_int(object, "pid", getpid());
	json_add_string(object, "socket", server->owner->socket);
}

const struct owner *server_owner(const struct server *server)
{
	return server->owner;
}

const struct access_tokens *server_tokens(const struct server *server)
{
	return &server->tokens;
}

static bool try_lease(struct server *server, struct lease *lease)
{
	if (!server->sandbox || server->closing)
		return false;
	server->leases++;
	*lease = (struct lease){ server->sandbox, server->revoked.fds[0] };
	return true;
}

/* While it is withdrawn, the flag may speak of a machine that failed to take its place. */
static bool is_lost(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	bool lost =
		server->sandbox && wait_fd(sandbox_failure_fd(server->sandbox), POLLIN, now_ms());
	pthread_mutex_unlock(&server->lock);
	return lost;
}

bool server_run(struct server *server, struct err *err)
{
	const int vacancy_check_ms = 50;

	for (;;) {
		struct lease lease = { 0 };

		/* Not server_lease: a signal handler could not wake us from its wait. */
		pthread_mutex_lock(&server->lock);
		bool leased = try_lease(server, &lease);
		pthread_mutex_unlock(&server->lock);

		struct pollfd fds[] = {
			{ server->interrupted.fds[0], POLLIN },
			{ leased ? sandbox_failure_fd(lease.sandbox) : -1, POLLIN },
			{ leased ? lease.revoked_fd : -1, POLLIN },
		};

		poll(fds, ARRAY_SIZE(fds), leased ? -1 : vacancy_check_ms);

		bool lost = fds[1].revents && !fds[0].revents && !fds[2].revents && is_lost(server);

		if (lost)
			sandbox_failure(lease.sandbox, err);
		server_release(server, &lease);
		if (lost || fds[0].revents)
			return !lost;
	}
}

void server_interrupt(struct server *server)
{
	flag_raise(&server->interrupted);
}

int server_closing_fd(const struct server *server)
{
	return server->closed.fds[0];
}

void server_provide(struct server *server, struct sandbox *sandbox)
{
	pthread_mutex_lock(&server->lock);
	if (!server->closing)
		flag_lower(&server->revoked);
	server->sandbox = sandbox;
	pthread_cond_broadcast(&server->changed);
	pthread_mutex_unlock(&server->lock);
}

/* Call with the lock held. */
static bool await_sandbox(struct server *server, struct err *err)
{
	while (!server->sandbox && !server->closing)
		pthread_cond_wait(&server->changed, &server->lock);
	if (server->closing)
		*err = server->revocation;
	return !server->closing;
}

struct sandbox *server_withdraw(struct server *server, struct err *err)
{
	pthread_mutex_lock(&server->lock);
	struct sandbox *sandbox = await_sandbox(server, err) ? take_ptr(&server->sandbox) : NULL;
	pthread_mutex_unlock(&server->lock);
	return sandbox;
}

void server_revoke(struct server *server, const struct err *reason)
{
	pthread_mutex_lock(&server->lock);
	revoke_leases(server, server->closing ? &server->revocation : reason);
	pthread_mutex_unlock(&server->lock);
}

bool server_lease(struct server *server, struct lease *lease, struct err *err)
{
	pthread_mutex_lock(&server->lock);
	bool leased = await_sandbox(server, err) && try_lease(server, lease);
	pthread_mutex_unlock(&server->lock);
	return leased;
}

void server_release(struct server *server, struct lease *lease)
{
	if (!lease->sandbox)
		return;
	*lease = (struct lease){ .revoked_fd = -1 };
	pthread_mutex_lock(&server->lock);
	if (--server->leases == 0)
		pthread_cond_broadcast(&server->changed);
	pthread_mutex_unlock(&server->lock);
}

bool server_revocation(struct server *server, struct err *err)
{
	pthread_mutex_lock(&server->lock);
	*err = server->revocation;
	pthread_mutex_unlock(&server->lock);
	return false;
}
