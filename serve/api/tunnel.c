#include "serve/api/tunnel.h"

#include "serve/api/routes.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/net/ports/sockets.h"

#define CONNECT_MS 30000

static void close_guest_end(struct request *request)
{
	close_fd(request->context);
	free(request->context);
}

/* It needs no lease: the guest's end closes with its machine. */
static void run_tunnel(struct request *request, int socket, const char *early, size_t early_len)
{
	struct buf for_guest = { 0 };

	buf_add(&for_guest, early, early_len);
	port_join_after(socket, &for_guest, *(int *)request->context, &(struct buf){ 0 },
			server_closing_fd(request->server));
}

static bool await_connection(const struct request *request, int guest, uint16_t port,
			     struct err *err)
{
	struct pollfd fds[] = {
		{ guest, POLLIN },
		{ request->lease.revoked_fd, POLLIN },
		{ request->socket, os_poll_hangup },
	};

	os_poll(fds, ARRAY_SIZE(fds), CONNECT_MS);
	if (fds[1].revents)
		return server_revocation(request->server, err);
	if (!fds[0].revents)
		return err_set(err, ERR_TIMEOUT, "the guest took no connection on port %u in %d s",
			       port, CONNECT_MS / 1000);
	return read(guest, &(char){ 0 }, 1) == 1 ||
	       err_set(err, ERR_NOT_FOUND, "nothing in the guest listens on port %u", port);
}

bool route_tunnel(struct request *request, struct err *err)
{
	uint64_t port;

	if (!parse_uint(request->tail, 1, UINT16_MAX, &port))
		return err_set(err, ERR_INVALID, "a port is a number from 1 to 65535");

	AUTO(close) int guest = vm_connect_if_served(request->lease.vm, 0, (uint16_t)port, err);

	if (guest < 0 || !await_connection(request, guest, (uint16_t)port, err))
		return false;
	request->context = xmalloc(sizeof(int));
	*(int *)request->context = take_fd(&guest);
	request->on_end = close_guest_end;
	reply_header(request, "Upgrade", "tcp");
	request->reply.status = 101;
	request->reply.tunnel = run_tunnel;
	return true;
}
