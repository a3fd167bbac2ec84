#include "vm/net/ports/forward.h"

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/peer.h"
#include "util/report.h"
#include "util/thread.h"
#include "vm/net/ports/sockets.h"
#include "vm/vm.h"

struct forward {
	struct port_spec spec;
	struct vm *vm;
	int listener; /* -1 if the guest listens */
	bool is_private;
	int stop[2];

	struct monitor monitor; /* guards the rest */
	unsigned threads;
	int64_t last_end; /* of a thread */
	bool warned;
};

struct connection {
	struct forward *forward;
	int socket;
};

struct forward *forward_open(const struct port_spec *spec, bool is_private, struct err *err)
{
	struct forward *forward = xmalloc(sizeof(*forward));

	*forward = (struct forward){ .spec = *spec, .listener = -1, .stop = { -1, -1 } };
	forward->is_private = is_private;
	monitor_init(&forward->monitor);
	if (!os_pipe(forward->stop))
		err_sys(err, errno, "cannot forward a port");
	else if (spec->from_guest || (forward->listener = port_listen(&forward->spec, err)) >= 0)
		return forward;
	forward_close(forward);
	return NULL;
}

static void *end_thread(struct forward *forward)
{
	monitor_enter(&forward->monitor);
	forward->threads--;
	forward->last_end = now_ms();
	monitor_notify(&forward->monitor);
	monitor_leave(&forward->monitor);
	return NULL;
}

/* Whoever waits for a service tries over and over, so only the first failure is told. */
static void warn_once(struct forward *forward, const char *message)
{
	monitor_enter(&forward->monitor);
	bool is_first = !forward->warned;

	forward->warned = true;
	monitor_leave(&forward->monitor);
	if (is_first)
		report_warning("guest port %u: %s", forward->spec.guest_port, message);
}

static int dial_host(struct forward *forward)
{
	struct err err;
	int socket = port_dial(&forward->spec, forward->stop[0], &err);

	if (socket < 0)
		warn_once(forward, err.message);
	return socket;
}

static void *carry(void *context)
{
	struct connection *connection = context;
	struct forward *forward = connection->forward;
	int onward = forward->spec.from_guest ? dial_host(forward)
					      : vm_connect(forward->vm, forward->spec.guest_port,
							   &(struct err){ 0 });

	if (onward >= 0)
		port_join(connection->socket, onward, forward->stop[0]);
	close_fd(&onward);
	close(connection->socket);
	free(connection);
	return end_thread(forward);
}

static void take_connection(int socket, void *context)
{
	struct forward *forward = context;

	/* Whoever accepts keeps to the limit, but a guest forgets a connection before we do. */
	monitor_enter(&forward->monitor);
	bool has_room = forward->threads < 2 * FORWARD_CONNECTION_LIMIT;

	forward->threads += has_room;
	monitor_leave(&forward->monitor);
	if (!has_room) {
		close(socket);
		return;
	}

	struct connection *connection = xmalloc(sizeof(*connection));

	set_nonblocking(socket);
	*connection = (struct connection){ forward, socket };
	if (thread_create(NULL, carry, connection, &(struct err){ 0 }))
		return;
	close(socket);
	free(connection);
	end_thread(forward);
}

static void take_client(int socket, struct forward *forward)
{
	uid_t user;

	if (!forward->is_private || (peer_user(socket, &user) && peer_is_own(user))) {
		take_connection(socket, forward);
		return;
	}
	warn_once(forward, "refused a client that is not known to be yours");
	close(socket);
}

/* At the limit, further clients wait in the backlog. */
static void *accept_connections(void *context)
{
	struct forward *forward = context;

	for (int socket; (socket = port_accept(forward->listener, forward->stop[0])) >= 0;) {
		take_client(socket, forward);
		monitor_enter(&forward->monitor);
		while (forward->threads > FORWARD_CONNECTION_LIMIT)
			monitor_wait(&forward->monitor, NO_DEADLINE);
		monitor_leave(&forward->monitor);
	}
	return end_thread(forward);
}

bool forward_attach(struct forward *forward, struct vm *vm, struct err *err)
{
	if (forward->spec.from_guest)
		return vm_listen(vm, forward->spec.guest_port, take_connection, forward, err);
	if (forward->vm)
		return true;
	forward->vm = vm;
	forward->threads = 1;
	if (thread_create(NULL, accept_connections, forward, err))
		return true;
	forward->vm = NULL;
	forward->threads = 0;
	return false;
}

void forward_close(struct forward *forward)
{
	close_fd(&forward->stop[1]);
	monitor_enter(&forward->monitor);
	while (forward->threads)
		monitor_wait(&forward->monitor, NO_DEADLINE);
	monitor_leave(&forward->monitor);
	monitor_destroy(&forward->monitor);
	close_fd(&forward->stop[0]);
	close_fd(&forward->listener);
	free(forward);
}

/* One of the threads only accepts. */
int64_t forward_last_client(struct forward *forward)
{
	monitor_enter(&forward->monitor);
	int64_t last = forward->threads > 1 ? now_ms() : forward->last_end;
	monitor_leave(&forward->monitor);
	return forward->spec.from_guest ? 0 : last;
}

const struct port_spec *forward_spec(const struct forward *forward)
{
	return &forward->spec;
}
