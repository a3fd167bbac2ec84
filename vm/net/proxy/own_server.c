#include "vm/net/proxy/own_server.h"

#include <poll.h>
#include <strings.h>

#include "util/bytes.h"
#include "util/clock.h"
#include "util/os.h"
#include "vm/net/proxy/forward.h"

#define SWITCHED " 101"
#define VERSION_LEN (sizeof("HTTP/1.1") - 1)

void own_server_close(struct own_server *server)
{
	if (server->origin.port)
		close(server->wire.fd);
	wire_release(&server->wire);
	*server = (struct own_server){ 0 };
}

/* An address of 0 leaves the choice to the guest. */
static bool is_loopback(const char *host, uint32_t *v4)
{
	struct address address;

	*v4 = 0;
	if (!address_parse(host, &address) || !address_is_v4(&address))
		return streq(host, "localhost") || is_subdomain(host, "localhost") ||
		       streq(host, "::1") || streq(host, "::");
	*v4 = load_be32(address.bytes + sizeof(address.bytes) - sizeof(*v4));
	return !*v4 || *v4 >> 24 == IN_LOOPBACKNET;
}

static bool is_connect(const struct exchange *exchange)
{
	return streq(exchange->request.method, "CONNECT");
}

/* Returns what follows it, or NULL. */
static const char *read_origin(const struct exchange *exchange, struct origin *origin)
{
	const char *target = exchange->request.target;

	if (is_connect(exchange))
		return origin_from_authority(SCHEME_TCP, target, strlen(target), origin) ? ""
											 : NULL;
	return skip_prefix(target, "http:") ? origin_from_url(target, origin) : NULL;
}

static bool await_confirmation(struct own_server *server, struct exchange *exchange)
{
	struct pollfd fds[] = { { server->wire.fd, POLLIN }, { exchange->wire->fd, 0 } };
	int64_t deadline = now_ms() + exchange->idle_ms;

	while (os_poll(fds, ARRAY_SIZE(fds), ms_until(deadline)) < 0 && errno == EINTR)
		continue;
	if (!fds[0].revents)
		return exchange_fail(exchange,
				     fds[1].revents ? FAILURE_CLIENT_GONE : FAILURE_TIMEOUT);
	return read(server->wire.fd, &(char){ 0 }, 1) == 1;
}

bool own_server_reach(struct own_server *server, const struct guest_dialer *guest,
		      struct exchange *exchange)
{
	struct origin origin;
	uint32_t address;
	bool is_own =
		guest->dial && read_origin(exchange, &origin) && is_loopback(origin.host, &address);

	if (is_own && streq(origin.text, server->origin.text))
		return true;
	own_server_close(server);
	if (!is_own)
		return false;
	server->wire.fd = guest->dial(address, origin.port, guest->context);
	if (server->wire.fd < 0)
		return exchange_fail(exchange, FAILURE_PROXY);
	server->origin = origin;
	if (await_confirmation(server, exchange))
		return true;
	own_server_close(server);
	return false;
}

/* As the client would have written it for the server, and not for a proxy. */
static void add_head(struct buf *out, const struct exchange *exchange)
{
	const struct http_head *request = &exchange->request;
	const char *path = read_origin(exchange, &(struct origin){ 0 });

	buf_printf(out, "%s %s%s HTTP/1.%d\r\n", request->method, *path == '/' ? "" : "/", path,
		   !request->is_http_1_0);
	for (size_t i = 0; i < request->field_count; i++)
		if (strcasecmp(request->fields[i].name, "proxy-connection") != 0)
			buf_printf(out, "%s: %s\r\n", request->fields[i].name,
				   request->fields[i].value);
	buf_add_str(out, "\r\n");
}

struct passage {
	struct wire *client, *server;
	struct http_body body;
	enum {
		PASS_REQUEST, /* to the end of its body */
		PASS_OFFER, /* the same, until the server has answered the offer of an upgrade */
		PASS_ALL,
	} mode;
	bool server_told; /* that the client's input has ended */
};

/* How much of the client's input belongs to this request. */
static size_t measure(struct passage *passage)
{
	const struct buf *in = &passage->client->in;
	AUTO(buf_release) struct buf rest = { 0 };
	AUTO(buf_release) struct buf decoded = { 0 };

	if (passage->mode == PASS_ALL)
		return in->len;
	buf_add(&rest, buf_str(in), in->len);

	/* It is for the server to judge a body that we cannot follow. */
	if (http_body_decode(&passage->body, &rest, &decoded))
		passage->mode = PASS_ALL;
	return in->len - rest.len;
}

/* Returns whether any bytes moved. */
static bool move_up(struct passage *passage)
{
	struct wire *client = passage->client, *server = passage->server;
	bool moved = client->in.len < WIRE_BATCH && wire_receive(client);
	size_t len = server->out.len < WIRE_BATCH ? measure(passage) : 0;

	buf_add(&server->out, buf_str(&client->in), len);
	buf_consume(&client->in, len);

	size_t unsent = server->out.len;

	/* A server that takes no more may still have said why. */
	if (!wire_send(server))
		buf_truncate(&server->out, 0);
	if (client->ended && !client->in.len && !unsent && !passage->server_told) {
		shutdown(server->fd, SHUT_WR);
		passage->server_told = true;
	}
	return moved || len || unsent != server->out.len;
}

static bool move_down(struct passage *passage)
{
	struct wire *client = passage->client, *server = passage->server;
	struct buf *answer = &server->in;
	bool moved = client->out.len < WIRE_BATCH && wire_receive(server);

	if (passage->mode == PASS_OFFER) {
		if (answer->len < VERSION_LEN + strlen(SWITCHED) && !server->ended)
			return moved;
		passage->mode = answer->len > VERSION_LEN &&
						skip_prefix(answer->data + VERSION_LEN, SWITCHED)
					? PASS_ALL
					: PASS_REQUEST;
	}
	buf_add(&client->out, buf_str(answer), answer->len);
	buf_truncate(answer, 0);
	return moved;
}

static bool has_next_request(const struct passage *passage)
{
	struct buf *in = &passage->client->in;

	if (passage->mode != PASS_REQUEST || passage->body.state != BODY_ENDED ||
	    passage->server->out.len)
		return false;
	buf_consume(in, strspn(buf_str(in), "\r\n"));
	return in->len > HTTP_HEAD_LIMIT || http_head_size(in->data, in->len, 0);
}

/* False if the client is gone. */
static bool wait_for_either(const struct passage *passage)
{
	const struct wire *client = passage->client, *server = passage->server;
	int from_server =
		(client->out.len < WIRE_BATCH ? POLLIN : 0) | (server->out.len ? POLLOUT : 0);
	struct pollfd fds[] = {
		{ client->fd, (short)((client->in.len < WIRE_BATCH && !client->ended ? POLLIN : 0) |
				      (client->out.len ? POLLOUT : 0)) },
		{ from_server ? server->fd : -1, (short)from_server },
	};

	os_poll(fds, ARRAY_SIZE(fds), -1);
	return !(fds[0].revents & (POLLHUP | POLLERR));
}

bool own_server_relay(struct own_server *server, struct exchange *exchange)
{
	struct passage passage = { exchange->wire, &server->wire };

	if (is_connect(exchange))
		buf_add_str(&passage.client->out, CONNECT_ANSWER);
	else
		add_head(&passage.server->out, exchange);
	if (is_connect(exchange) || http_read_framing(&exchange->request, &passage.body))
		passage.mode = PASS_ALL;
	else if (http_field(&exchange->request, "upgrade"))
		passage.mode = PASS_OFFER;
	while (!*exchange->cancelled) {
		bool moved = move_up(&passage);

		moved |= move_down(&passage);
		if (!wire_send(passage.client))
			break;
		if (passage.server->ended) {
			wire_flush(passage.client, exchange->idle_ms);
			break;
		}
		if (has_next_request(&passage))
			return true;
		if (!moved && !wait_for_either(&passage))
			break;
	}
	return false;
}
