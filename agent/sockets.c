#include "agent/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "agent/reply.h"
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
};

static struct listener *listeners;
static struct connection *connections;
static size_t connection_count;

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

static void accept_connection(const struct listener *listener, struct mux *mux)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	AUTO(buf_release) struct buf service = { 0 };
	struct mux_stream *stream;

	if (fd < 0)
		return;

	size_t start = record_begin(&service, RECORD_OPEN_ACCEPTED);
	struct connection *connection = xmalloc(sizeof(*connection));

	record_add_number(&service, TAG_PORT, listener->port);
	record_end(&service, start);
	mux_open(mux, &service, &stream, 1);
	tunnel_init(&connection->tunnel, mux, stream, fd, fd);
	connection->next = connections;
	connections = connection;
	connection_count++;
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
	free(connection);
	connection_count--;
}

void sockets_watch(const struct mux *mux, struct pollset *set)
{
	/* Further connections wait in the backlog, where the host would refuse them. */
	bool accepting = connection_count < MAX_GUEST_CONNECTIONS && !mux->parked;

	for (struct listener *listener = listeners; listener; listener = listener->next)
		listener->slot = pollset_add(set, accepting ? listener->fd : -1, POLLIN);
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
		if (pollset_events(set, (*link)->slot))
			accept_connection(*link, mux);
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
	while (connections)
		close_connection(&connections, mux);
}
