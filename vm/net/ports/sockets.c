#include "vm/net/ports/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/net/proxy/resolve.h"

#define CONNECT_MS 15000
#define ACCEPT_RETRY_MS 50
#define BATCH (128 * KIB)

static int open_socket(const struct address *address, uint16_t port, union socket_address *to,
		       socklen_t *len)
{
	*len = address_to_socket(address, port, to);

	int fd = os_socket(to->any.sa_family);

	if (fd >= 0) {
		set_nonblocking(fd);

		/* Accepted sockets inherit this. */
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	}
	return fd;
}

int port_listen(struct port_spec *spec, struct err *err)
{
	struct address address = { 0 };
	union socket_address at;
	socklen_t len;

	address_parse(spec->host, &address);

	AUTO(close) int fd = open_socket(&address, spec->host_port, &at, &len);

	if (fd >= 0 && os_bind(fd, &at.any, len) && listen(fd, SOMAXCONN) == 0 &&
	    getsockname(fd, &at.any, &len) == 0) {
		spec->host_port = ntohs(address_is_v4(&address) ? at.v4.sin_port : at.v6.sin6_port);
		return take_fd(&fd);
	}

	int cause = errno;
	AUTO(free) char *end = port_spec_host_end(spec);

	err_sys(err, cause, "cannot listen on %s", end);
	if (cause == EADDRINUSE || cause == EACCES)
		err_hint(err, "choose another host port, or any free one with 0:%u",
			 spec->guest_port);
	return -1;
}

int port_accept(int listener, int stop_fd)
{
	struct pollfd fds[] = { { stop_fd, POLLIN }, { listener, POLLIN } };

	while (os_poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[0].revents) {
		int fd = os_accept(listener);

		if (fd >= 0) {
			set_nonblocking(fd);
			return fd;
		}
		if (errno != EAGAIN)
			os_poll(fds, 1, ACCEPT_RETRY_MS); /* such as for a free descriptor */
	}
	return -1;
}

/* Returns 0 or an errno value. */
static int await_connection(int fd, int stop_fd)
{
	struct pollfd fds[] = { { fd, POLLOUT }, { stop_fd, POLLIN } };
	int cause = ETIMEDOUT;

	if (os_poll(fds, ARRAY_SIZE(fds), CONNECT_MS) > 0 && fds[0].revents)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	return cause;
}

int port_dial(const struct port_spec *spec, int stop_fd, struct err *err)
{
	struct address_list list = { 0 };

	resolve(system_resolver, spec->host, stop_fd, now_ms() + CONNECT_MS, &list);
	err_set(err, ERR_FAILED, "cannot resolve %s", spec->host);
	for (size_t i = 0; i < list.count; i++) {
		union socket_address to;
		socklen_t len;
		AUTO(close) int fd = open_socket(&list.items[i], spec->host_port, &to, &len);
		int cause = fd >= 0 && connect(fd, &to.any, len) == 0 ? 0 : errno;

		if (cause == EINPROGRESS)
			cause = await_connection(fd, stop_fd);
		if (!cause)
			return take_fd(&fd);
		err_sys(err, cause, "cannot connect to port %u of %s", spec->host_port, spec->host);
	}
	return -1;
}

struct flow {
	int from, to;
	struct buf held;
	bool over;
};

static void move_bytes(struct flow *flow)
{
	ssize_t len;

	if (!flow->held.len) {
		len = read(flow->from, buf_reserve(&flow->held, BATCH), BATCH);
		buf_commit(&flow->held, (size_t)MAX(len, 0));
		flow->over = len <= 0 && !will_retry(len);
	}
	if (flow->held.len) {
		len = write(flow->to, flow->held.data, flow->held.len);
		buf_consume(&flow->held, (size_t)MAX(len, 0));
		flow->over = len < 0 && !will_retry(len);
	}
	if (flow->over)
		shutdown(flow->to, SHUT_WR);
}

/* An idle flow also ends when its reader hangs up. */
static void watch_flow(const struct flow *flow, struct pollfd *fds)
{
	fds[0] = (struct pollfd){ flow->over || flow->held.len ? -1 : flow->from, POLLIN };
	fds[1] = (struct pollfd){ flow->over ? -1 : flow->to, flow->held.len ? POLLOUT : 0 };
}

static void run_flow(struct flow *flow, const struct pollfd *fds)
{
	if (fds[1].revents & (POLLHUP | POLLERR))
		flow->over = true;
	else if (fds[0].revents || fds[1].revents)
		move_bytes(flow);
}

void port_join(int one, int other, int stop_fd)
{
	port_join_after(one, &(struct buf){ 0 }, other, &(struct buf){ 0 }, stop_fd);
}

void port_join_after(int one, struct buf *from_one, int other, struct buf *from_other, int stop_fd)
{
	struct flow there = { one, other }, back = { other, one };
	struct pollfd fds[5] = { { stop_fd, POLLIN } };

	buf_swap(&there.held, from_one);
	buf_swap(&back.held, from_other);
	while (!(there.over && back.over) && !fds[0].revents) {
		watch_flow(&there, fds + 1);
		watch_flow(&back, fds + 3);
		os_poll(fds, ARRAY_SIZE(fds), -1);
		run_flow(&there, fds + 1);
		run_flow(&back, fds + 3);
	}
	buf_release(&there.held);
	buf_release(&back.held);
}
