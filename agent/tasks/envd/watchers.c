/*
 * The two ways to watch: a stream, and a watcher that is asked from time to time. A watcher is a
 * process of its own, so it outlasts the gateway and a pause. It listens on one of a fixed number
 * of abstract sockets, which go away with it. Its id is that number and a random one.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/tasks/envd/watch.h"
#include "agent/tasks/files/call.h"

#define NO_SUCH_WATCHER "there is no such watcher: it was stopped, or the sandbox has booted since"

void envd_watch(struct envd_call *call)
{
	struct watch watch;

	watch_open(&watch, call);
	record_end(&call->answers, record_begin(&call->answers, ENVD_STARTED));
	while (!watch.loss) {
		envd_send(&call->answers);
		if (!watch_read(&watch, &call->answers))
			poll(&(struct pollfd){ watch.fd, POLLIN }, 1, -1);
	}
	envd_send(&call->answers);
	envd_fail(ENVD_TOO_MANY, "%s", watch.loss);
}

struct watcher {
	struct watch watch;
	char *id;
	struct buf events;
};

static struct sockaddr_un address_of(unsigned long slot)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "esq-watcher-%lu", slot);
	return address;
}

/* Any user of the guest can reach an abstract socket, or take its name. */
static bool peer_is_root(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0;
}

static int listen_in_free_slot(char **id)
{
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	unsigned long long random = 0;

	getrandom(&random, sizeof(random), 0);
	for (unsigned long slot = 0; slot < ENVD_MAX_WATCHERS; slot++) {
		const struct sockaddr_un address = address_of(slot);

		if (bind(listener, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
		    listen(listener, SOMAXCONN) == 0) {
			*id = xasprintf("%luw%016llx", slot, random);
			return listener;
		}
	}
	envd_fail(ENVD_TOO_MANY,
		  "the sandbox has %d watchers already, which is the limit; stop one",
		  ENVD_MAX_WATCHERS);
}

/* Takes all that has happened so far, but ends even if more keeps coming. */
static void collect(struct watcher *watcher)
{
	int waiting = 0;

	ioctl(watcher->watch.fd, FIONREAD, &waiting);
	for (; waiting > 0 && watch_read(&watcher->watch, &watcher->events); waiting -= 2 * KIB) {
		if (watcher->events.len > ENVD_MAX_KEPT_EVENTS)
			watcher->watch.loss =
				"more events came than a watcher keeps, and they were "
				"lost; ask for them more often";
		if (watcher->watch.loss)
			buf_release(&watcher->events);
	}
}

/* A loss is told once, and the watcher goes on. */
static void answer(struct watcher *watcher, int listener)
{
	AUTO(close) int asker = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	AUTO(buf_release) struct buf storage = { 0 };
	AUTO(buf_release) struct buf out = { 0 };
	struct record request;

	if (!peer_is_root(asker) || !envd_receive(asker, &storage, &request))
		return;

	AUTO(free) char *id = record_string(&request, ENVD_TAG_ID);

	if (!id || strcmp(id, watcher->id) != 0)
		return;
	collect(watcher);
	if (request.type == ENVD_REMOVE_WATCHER)
		close(listener);
	else if (watcher->watch.loss)
		envd_add_failure(&out, ENVD_TOO_MANY, take_ptr(&watcher->watch.loss));
	else
		buf_swap(&out, &watcher->events);
	record_end(&out, record_begin(&out, ENVD_DONE));
	write_fully(asker, out.data, out.len);
	if (request.type == ENVD_REMOVE_WATCHER)
		_exit(0);
}

static _Noreturn void serve(struct watcher *watcher, int listener)
{
	struct pollfd fds[] = { { watcher->watch.fd, POLLIN }, { listener, POLLIN } };
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_NAME, "esq-watcher");
	for (;;) {
		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[1].revents)
			answer(watcher, listener);
		else
			collect(watcher);
	}
}

void envd_add_watcher(struct envd_call *call)
{
	struct watcher watcher = { 0 };
	AUTO(close) int listener = listen_in_free_slot(&watcher.id);
	int detached[2];
	char none;

	watch_open(&watcher.watch, call);

	pid_t pid = pipe(detached) == 0 ? fork() : -1;

	if (pid < 0)
		envd_fail_to("watch", call->path);
	if (pid == 0)
		setsid();
	close(detached[1]);
	if (pid == 0)
		serve(&watcher, listener);

	/* This task's group is killed at its end, so the watcher must have left that first. */
	if (read(detached[0], &none, 1) < 0)
		envd_fail_to("watch", call->path);

	size_t start = record_begin(&call->answers, ENVD_WATCHER);

	record_add_string(&call->answers, ENVD_TAG_ID, watcher.id);
	record_end(&call->answers, start);
}

void envd_ask_watcher(struct envd_call *call)
{
	AUTO(free) char *id = record_string(&call->request, ENVD_TAG_ID);
	AUTO(close) int watcher = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const struct sockaddr_un address = address_of(strtoul(id ? id : "", NULL, 10));
	struct buf *answers = &call->answers;

	signal(SIGPIPE, SIG_IGN);
	if (connect(watcher, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    !peer_is_root(watcher) ||
	    !write_fully(watcher, call->request.fields - RECORD_HEADER_SIZE,
			 RECORD_HEADER_SIZE + call->request.size))
		envd_fail(ENVD_MISSING, NO_SUCH_WATCHER);
	for (ssize_t len; (len = read(watcher, buf_reserve(answers, 16 * KIB), 16 * KIB)) > 0;)
		buf_commit(answers, (size_t)len);
	if (!answers->len)
		envd_fail(ENVD_MISSING, NO_SUCH_WATCHER);

	/* The watcher has ended its answers itself. */
	envd_send(answers);
	exit(0);
}
