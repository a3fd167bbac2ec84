/* How a server lends its sandbox to requests, and takes it back. */
#include <poll.h>

#include "serve/http/server_private.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"

#define WIND_UP_MS 2000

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

/* A request such as a diff heeds no revocation, and would wait half an hour for a hung guest. */
static void give_up_if_hung(struct server *server)
{
	struct err failure;

	for (int64_t end = now_ms() + WIND_UP_MS; server->leases && now_ms() < end;) {
		pthread_mutex_unlock(&server->lock);
		poll(NULL, 0, 1);
		pthread_mutex_lock(&server->lock);
	}

	struct vm *vm = server->leases ? server->vm : NULL;

	pthread_mutex_unlock(&server->lock);
	if (vm && !vm_ping_or_give_up(vm, &failure))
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

void server_end_leases(struct server *server, const struct err *reason)
{
	pthread_mutex_lock(&server->lock);
	server->closing = true;
	flag_raise(&server->closed);
	revoke_leases(server, reason);
	pthread_mutex_unlock(&server->lock);
}

static bool try_lease(struct server *server, struct lease *lease)
{
	if (!server->vm || server->closing)
		return false;
	server->leases++;
	*lease = (struct lease){ server->vm, server->revoked.fds[0] };
	return true;
}

/* While it is withdrawn, the flag may speak of a machine that failed to take its place. */
static bool is_lost(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	bool lost = server->vm && wait_fd(vm_failure_fd(server->vm), POLLIN, now_ms());
	pthread_mutex_unlock(&server->lock);
	return lost;
}

enum server_event server_run(struct server *server, int64_t deadline, struct err *err)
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
			{ leased ? vm_failure_fd(lease.vm) : -1, POLLIN },
			{ leased ? lease.revoked_fd : -1, POLLIN },
		};

		os_poll(fds, ARRAY_SIZE(fds), leased ? ms_until(deadline) : vacancy_check_ms);

		bool lost = fds[1].revents && !fds[0].revents && !fds[2].revents && is_lost(server);

		if (lost)
			vm_failure(lease.vm, err);
		server_release(server, &lease);
		if (lost || fds[0].revents)
			return lost ? SERVER_LOST : SERVER_INTERRUPTED;
		if (now_ms() >= deadline)
			return SERVER_DUE;
	}
}

void server_begin_use(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	server->uses++;
	pthread_mutex_unlock(&server->lock);
}

void server_end_use(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	server->uses--;
	server->last_use = now_ms();
	pthread_mutex_unlock(&server->lock);
}

int64_t server_last_use(struct server *server)
{
	pthread_mutex_lock(&server->lock);
	int64_t last = server->uses ? now_ms() : server->last_use;
	pthread_mutex_unlock(&server->lock);
	return last;
}

void server_interrupt(struct server *server)
{
	flag_raise(&server->interrupted);
}

int server_closing_fd(const struct server *server)
{
	return server->closed.fds[0];
}

void server_provide(struct server *server, struct vm *vm)
{
	pthread_mutex_lock(&server->lock);
	if (!server->closing)
		flag_lower(&server->revoked);
	server->vm = vm;
	pthread_cond_broadcast(&server->changed);
	pthread_mutex_unlock(&server->lock);
}

/* Call with the lock held. */
static bool await_sandbox(struct server *server, struct err *err)
{
	while (!server->vm && !server->closing)
		pthread_cond_wait(&server->changed, &server->lock);
	if (server->closing)
		*err = server->revocation;
	return !server->closing;
}

struct vm *server_withdraw(struct server *server, struct err *err)
{
	pthread_mutex_lock(&server->lock);
	struct vm *vm = await_sandbox(server, err) ? take_ptr(&server->vm) : NULL;
	pthread_mutex_unlock(&server->lock);
	return vm;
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
	if (!lease->vm)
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
