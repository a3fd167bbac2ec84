/* Tunnels and WebSocket: bytes in both directions at once. */
#include "vm/net/proxy/forward.h"

#include <poll.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/net/proxy/frames.h"
#include "vm/net/proxy/redact.h"

/* How soon a cancellation is seen once the guest's socket is no longer polled. */
#define CANCEL_CHECK_MS 500

struct relay {
	struct exchange *exchange;
	CURL *curl;
	int server_fd;
	struct frame_filter *filter; /* may be NULL */
	struct buf from_server;
	bool server_ended, guest_hung_up;
	bool server_told, guest_told; /* that the other side's input has ended */
	bool moved;
};

static void auto_relay_release(struct relay *relay)
{
	auto_frame_filter_free(&relay->filter);
	buf_release(&relay->from_server);
}

static bool send_to_server(struct relay *relay, struct buf *data)
{
	size_t len = 0;
	CURLcode code =
		data->len ? curl_easy_send(relay->curl, data->data, data->len, &len) : CURLE_OK;

	buf_consume(data, len);
	relay->moved |= len > 0;
	return code == CURLE_OK || code == CURLE_AGAIN;
}

static void receive_from_server(struct relay *relay)
{
	size_t len = 0;
	CURLcode code = curl_easy_recv(relay->curl, buf_reserve(&relay->from_server, WIRE_BATCH),
				       WIRE_BATCH, &len);

	buf_commit(&relay->from_server, len);
	relay->server_ended = !len && code != CURLE_AGAIN;
	relay->moved |= code != CURLE_AGAIN;
}

static void move_up(struct relay *relay)
{
	struct wire *wire = relay->exchange->wire;

	/* TLS wants the same bytes again after a short write, so read only once they are gone. */
	if (!wire->in.len)
		relay->moved |= wire_receive(wire);

	/* A server that takes no more may still have said why. */
	if (!send_to_server(relay, &wire->in)) {
		buf_truncate(&wire->in, 0);
		wire->ended = true;
	}
	if (wire->ended && !wire->in.len && !relay->server_told) {
		shutdown(relay->server_fd, SHUT_WR);
		relay->server_told = true;
	}
}

static bool move_down(struct relay *relay)
{
	struct wire *wire = relay->exchange->wire;
	struct buf *data = &relay->from_server;

	if (!relay->server_ended && wire_unsent(wire) < WIRE_BATCH)
		receive_from_server(relay);
	if (relay->filter && !frame_filter_run(relay->filter, data, &wire->out))
		return exchange_fail_because(
			relay->exchange, FAILURE_UPSTREAM,
			"the server sent a WebSocket frame that cannot be read");
	buf_add(&wire->out, buf_str(data), data->len);
	buf_truncate(data, 0);

	size_t unsent = wire_unsent(wire);

	if (!wire_send(wire))
		return exchange_fail(relay->exchange, FAILURE_CLIENT_GONE);
	relay->moved |= wire_unsent(wire) != unsent;
	if (relay->server_ended && !wire_unsent(wire) && !relay->guest_told) {
		if (!wire->tls)
			shutdown(wire->fd, SHUT_WR);
		relay->guest_told = true;
	}
	return true;
}

static void wait_for_either(struct relay *relay)
{
	const struct wire *wire = relay->exchange->wire;
	bool has_room = !relay->server_ended && wire_unsent(wire) < WIRE_BATCH;
	struct pollfd fds[] = {
		{ relay->guest_hung_up ? -1 : wire->fd,
		  (short)((wire->in.len || wire->ended ? 0 : POLLIN) |
			  (wire_unsent(wire) ? POLLOUT : 0)) },
		{ has_room || wire->in.len ? relay->server_fd : -1,
		  (short)((has_room ? POLLIN : 0) | (wire->in.len ? POLLOUT : 0)) },
	};

	if (os_poll(fds, ARRAY_SIZE(fds),
		    relay->guest_hung_up || wire->ended ? CANCEL_CHECK_MS : -1) > 0)
		relay->guest_hung_up |= (fds[0].revents & (POLLHUP | POLLERR)) != 0;
}

/* A tunnel carries a half-close. WebSocket has none, so it is over when either side ends. */
static bool is_over(const struct relay *relay)
{
	if (relay->exchange->is_websocket)
		return relay->server_told || relay->guest_told;
	return relay->server_told && (relay->guest_told || relay->guest_hung_up);
}

static bool relay_run(struct relay *relay)
{
	struct exchange *exchange = relay->exchange;
	int64_t last_moved = now_ms();

	while (!*exchange->cancelled) {
		relay->moved = false;
		move_up(relay);
		if (!move_down(relay))
			return false;
		if (is_over(relay))
			break;
		if (relay->moved)
			last_moved = now_ms();
		else if ((exchange->wire->ended || relay->guest_hung_up) &&
			 now_ms() - last_moved > exchange->idle_ms)
			return exchange_fail(exchange, FAILURE_TIMEOUT);
		else
			wait_for_either(relay);
	}
	return !*exchange->cancelled || exchange_fail(exchange, FAILURE_CLOSED);
}

static bool relay_connect(struct relay *relay, struct upstream *upstream)
{
	relay->exchange->keep_alive = false;
	if (!upstream)
		return false;
	relay->curl = upstream_handle(upstream);
	relay->server_fd = upstream_connect(upstream, relay->exchange);
	return relay->server_fd >= 0;
}

bool forward_tunnel(struct upstreams *upstreams, struct exchange *exchange)
{
	AUTO(relay_release) struct relay relay = { .exchange = exchange };
	AUTO(upstream_close) struct upstream *upstream = upstream_open(upstreams, exchange);

	if (!relay_connect(&relay, upstream))
		return false;
	exchange->status = 200;
	if (!exchange->is_open)
		buf_add_str(&exchange->wire->out, CONNECT_ANSWER);
	return relay_run(&relay);
}

static void write_handshake(struct exchange *exchange, struct buf *out)
{
	AUTO(secrets_release) struct strlist lines = { 0 };

	exchange_request_fields(exchange, &lines);
	buf_printf(out, "GET %s HTTP/1.1\r\nHost: %s\r\n", exchange->target,
		   origin_authority(&exchange->origin));
	for (size_t i = 0; i < lines.count; i++)
		buf_printf(out, "%s\r\n", lines.items[i]);
	buf_add_str(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
}

static bool shake_hands(struct relay *relay, struct http_head *response)
{
	struct exchange *exchange = relay->exchange;
	AUTO(buf_release) struct buf request = { 0 };
	struct buf *answer = &relay->from_server;
	int64_t deadline = now_ms() + exchange->idle_ms;
	size_t size = 0;

	write_handshake(exchange, &request);
	while (!size) {
		size_t searched = answer->len;

		relay->moved = false;
		if (answer->len > HTTP_HEAD_LIMIT)
			return exchange_fail(exchange, FAILURE_UPSTREAM_HEAD_SIZE);
		if (relay->server_ended || !send_to_server(relay, &request))
			return exchange_fail(exchange, FAILURE_UPSTREAM);
		if (*exchange->cancelled || now_ms() >= deadline)
			return exchange_fail(exchange, FAILURE_TIMEOUT);
		receive_from_server(relay);
		size = http_head_size(answer->data, answer->len, searched);
		if (!relay->moved)
			wait_fd(relay->server_fd, request.len ? POLLOUT : POLLIN,
				now_ms() + CANCEL_CHECK_MS);
	}

	enum failure failure = http_parse_response(answer->data, size, response);

	buf_consume(answer, size);
	return !failure || exchange_fail(exchange, failure);
}

bool forward_websocket(struct upstreams *upstreams, struct exchange *exchange)
{
	AUTO(relay_release) struct relay relay = { .exchange = exchange };
	AUTO(upstream_close) struct upstream *upstream = upstream_open(upstreams, exchange);
	AUTO(http_head_release) struct http_head response = { 0 };
	struct buf *out = &exchange->wire->out;

	if (!relay_connect(&relay, upstream) || !shake_hands(&relay, &response))
		return false;
	if (response.status < 200 &&
	    (response.status != 101 || !http_lists(&response, "upgrade", "websocket")))
		return exchange_fail(exchange, FAILURE_UPSTREAM_UPGRADE);
	exchange_begin_response(exchange, &response);
	if (response.status != 101) {
		buf_add_str(out, "Content-Length: 0\r\nConnection: close\r\n\r\n");
		return true;
	}
	buf_add_str(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
	if (exchange->secrets.count)
		relay.filter = frame_filter_new(exchange_matcher(exchange));
	return relay_run(&relay);
}
