#include "agent/net/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "agent/net/outside.h"
#include "agent/reply.h"
#include "mux/guest_network.h"
#include "mux/tunnel.h"

struct listener {
	struct listener *next;
	struct mux_stream *stream;
	int fd;
	uint16_t port;
	size_t slot;
};

struct connection {
	struct connection *next;
	struct tunnel tunnel;
	bool accepted;
};

/* A connection for the host that is not yet made. */
struct dial {
	struct dial *next;
	struct mux_stream *stream;
	int fd;
	uint32_t address;
	uint16_t port;
	bool ipv6, confirms;
	size_t slot;
};

static struct listener *listeners;
static struct connection *connections;
static struct dial *dials;
static size_t accepted_count, outside_slot;

void sockets_listen(struct mux *mux, struct mux_stream *stream, uint16_t port)
{
	AUTO(close) int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	const int on = 1;

	/* Accepted sockets inherit TCP_NODELAY. */
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, 4096) < 0) {
		reply_failed(stream, STAGE_SETUP, errno);
		mux_close(mux, stream);
		return;
	}

	struct listener *listener = xmalloc(sizeof(*listener));

	*listener = (struct listener){ listeners, stream, take_fd(&fd), port };
	listeners = listener;
	reply(stream, RECORD_STARTED);
}

static void add_connection(struct mux_stream *stream, int fd, bool accepted)
{
	struct connection *connection = xmalloc(sizeof(*connection));

	*connection = (struct connection){ connections, tunnel_new(stream, fd), accepted };
	connections = connection;
	accepted_count += accepted;
}

static void start_dial(struct mux *mux, struct dial wanted)
{
	AUTO(close) int fd = socket(wanted.ipv6 ? AF_INET6 : AF_INET,
				    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const struct sockaddr_in v4 = { AF_INET, htons(wanted.port), { htonl(wanted.address) } };
	const struct sockaddr_in6 v6 = { AF_INET6, htons(wanted.port), 0, IN6ADDR_LOOPBACK_INIT };
	const void *address = wanted.ipv6 ? (const void *)&v6 : &v4;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    (connect(fd, address, wanted.ipv6 ? sizeof(v6) : sizeof(v4)) < 0 &&
	     errno != EINPROGRESS)) {
		mux_close(mux, wanted.stream);
		return;
	}
	wanted.next = dials;
	wanted.fd = take_fd(&fd);
	wanted.slot = 0;
	dials = xmalloc(sizeof(*dials));
	*dials = wanted;
}

void sockets_connect(struct mux *mux, struct mux_stream *stream, const struct record *service)
{
	uint32_t address = (uint32_t)record_number(service, TAG_ADDRESS);

	start_dial(mux, (struct dial){ .stream = stream,
				       .address = address ? address : INADDR_LOOPBACK,
				       .port = (uint16_t)record_number(service, TAG_PORT),
				       .confirms = service->type == RECORD_OPEN_IF_SERVED });
}

static void end_dial(struct dial **link, struct mux *mux, bool give_up)
{
	AUTO(free) struct dial *dial = *link;
	int error = 0;

	*link = dial->next;
	getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (!error && !give_up) {
		if (dial->confirms)
			mux_write(dial->stream, "", 1);
		add_connection(dial->stream, dial->fd, false);
		return;
	}
	close(dial->fd);
	if (give_up || dial->ipv6) {
		mux_close(mux, dial->stream);
		return;
	}
	dial->ipv6 = true;
	start_dial(mux, *dial);
}

static struct mux_stream *carry_to_host(int fd, uint16_t port, struct mux *mux)
{
	AUTO(buf_release) struct buf service = { 0 };
	size_t start = record_begin(&service, RECORD_OPEN_ACCEPTED);
	struct mux_stream *stream;

	record_add_number(&service, TAG_PORT, port);
	record_end(&service, start);
	mux_open(mux, &service, &stream, 1);
	add_connection(stream, fd, true);
	return stream;
}

static void accept_connection(const struct listener *listener, struct mux *mux)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0)
		carry_to_host(fd, listener->port, mux);
}

/* A checkpoint may be restored with no proxy, and then that port may be a forwarded one. */
static void accept_direct_connection(struct mux *mux)
{
	AUTO(close) int fd = accept4(outside_listener(), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	AUTO(buf_release) struct buf line = { 0 };

	if (fd < 0 || !outside_is_served())
		return;
	outside_add_destination(fd, &line);
	mux_write(carry_to_host(take_fd(&fd), GUEST_PROXY_PORT, mux), line.data, line.len);
}

static void close_listener(struct listener **link, struct mux *mux)
{
	struct listener *listener = *link;

	*link = listener->next;
	close(listener->fd);
	mux_close(mux, listener->stream);
	free(listener);
}

static void close_connection(struct connection **link, struct mux *mux)
{
	struct connection *connection = *link;

	*link = connection->next;
	tunnel_close(&connection->tunnel, mux);
	accepted_count -= connection->accepted;
	free(connection);
}

void sockets_watch(const struct mux *mux, struct pollset *set)
{
	/* Further connections wait in the backlog, where the host would refuse them. */
	bool accepting = accepted_count < MAX_GUEST_CONNECTIONS && !mux->parked;

	for (struct listener *listener = listeners; listener; listener = listener->next)
		listener->slot = pollset_add(set, accepting ? listener->fd : -1, POLLIN);
	outside_slot = pollset_add(set, accepting ? outside_listener() : -1, POLLIN);
	for (struct dial *dial = dials; dial; dial = dial->next)
		dial->slot = pollset_add(set, dial->fd, POLLOUT);
	for (struct connection *each = connections; each; each = each->next)
		tunnel_watch(&each->tunnel, mux, set);
}

void sockets_run(struct mux *mux, const struct pollset *set)
{
	for (struct listener **link = &listeners; *link;) {
		if ((*link)->stream->peer_ended) {
			close_listener(link, mux);
			continue;
		}
		if (pollset_events(set, (*link)->slot) && accepted_count < MAX_GUEST_CONNECTIONS)
			accept_connection(*link, mux);
		link = &(*link)->next;
	}
	if (pollset_events(set, outside_slot) && accepted_count < MAX_GUEST_CONNECTIONS)
		accept_direct_connection(mux);
	for (struct dial **link = &dials; *link;) {
		if (pollset_events(set, (*link)->slot))
			end_dial(link, mux, false);
		else
			link = &(*link)->next;
	}
	for (struct connection **link = &connections; *link;) {
		tunnel_run(&(*link)->tunnel, mux, set);
		if (tunnel_finished(&(*link)->tunnel))
			close_connection(link, mux);
		else
			link = &(*link)->next;
	}
}

void sockets_drop(struct mux *mux)
{
	while (listeners)
		close_listener(&listeners, mux);
	while (dials)
		end_dial(&dials, mux, true);
	while (connections)
		close_connection(&connections, mux);
}
