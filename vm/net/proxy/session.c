#include "vm/net/proxy/session.h"

#include "mux/guest_network.h"
#include "util/clock.h"
#include "vm/net/proxy/admit.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/direct.h"
#include "vm/net/proxy/events.h"
#include "vm/net/proxy/forward.h"
#include "vm/net/proxy/own_server.h"
#include "vm/net/proxy/secrets.h"

/* False if the connection ends, or stays silent, before a request starts. */
static bool await_request(struct session *session, struct wire *wire)
{
	int64_t deadline = now_ms() + session->idle_ms;

	/* Old clients send an empty line after a body. */
	do {
		while (wire->in.len && (wire->in.data[0] == '\r' || wire->in.data[0] == '\n'))
			buf_consume(&wire->in, 1);
	} while (!wire->in.len && wire_fill(wire, deadline));
	session->idle_since = 0;
	return wire->in.len && !session->cancelled;
}

static bool read_head(struct exchange *exchange)
{
	struct wire *wire = exchange->wire;
	struct http_head *request = &exchange->request;
	size_t searched = 0;
	size_t size;

	while (!(size = http_head_size(wire->in.data, wire->in.len, searched))) {
		searched = wire->in.len;
		if (searched > HTTP_HEAD_LIMIT)
			return exchange_fail(exchange, FAILURE_HEAD_SIZE);
		if ((unsigned char)wire->in.data[0] <= ' ') /* such as TLS, which has no lines */
			return exchange_fail(exchange, FAILURE_INVALID_HTTP);
		if (!wire_fill(wire, exchange->started + exchange->idle_ms))
			return exchange_fail(exchange,
					     wire->ended ? FAILURE_INVALID_HTTP : FAILURE_TIMEOUT);
	}

	enum failure failure = http_parse_request(wire->in.data, size, request);

	buf_consume(&wire->in, size);
	return !failure || exchange_fail(exchange, failure);
}

static bool check_head(struct exchange *exchange)
{
	const struct http_head *request = &exchange->request;
	enum failure failure = http_check_request(request, &exchange->body);

	if (failure)
		return exchange_fail(exchange, failure);
	exchange->keep_alive =
		!http_lists(request, "connection", "close") &&
		(!request->is_http_1_0 || http_lists(request, "connection", "keep-alive"));
	return true;
}

static bool answer_connect(struct exchange *exchange)
{
	exchange->status = 200;
	exchange->is_open = true;
	buf_add_str(&exchange->wire->out, CONNECT_ANSWER);
	return exchange_flush(exchange);
}

static bool intercept(struct session *session, struct exchange *exchange)
{
	struct ca *ca = proxy_ca(session->proxy, &(struct err){ 0 });

	if (!ca)
		return exchange_fail(exchange, FAILURE_PROXY);
	if (!exchange->is_open && !answer_connect(exchange))
		return false;

	SSL *tls = ca_new_server(ca, &exchange->origin);

	if (!tls)
		return exchange_fail(exchange, FAILURE_PROXY);
	/* An emulated guest that opens many connections at once is slow to shake hands on each. */
	return wire_accept_tls(exchange->wire, tls, now_ms() + exchange->idle_ms) ||
	       exchange_fail(exchange, errno == ETIMEDOUT ? FAILURE_TIMEOUT : FAILURE_CLIENT_TLS);
}

static void record(struct session *session, struct exchange *exchange)
{
	bool server_answered = !exchange->failure ||
			       (exchange->failure == FAILURE_CLIENT_GONE && exchange->status);
	struct event event = {
		.method = exchange->request.method ? exchange->request.method : "",
		.origin = exchange->origin.text,
		.path = exchange->path ? exchange->path : "",
		.cause = exchange->why.message,
		.hint = exchange->why.hint,
		.status = server_answered ? exchange->status
					  : failure_info(exchange->failure)->status,
		.failure = exchange->failure,
		.duration_ms = now_ms() - exchange->started,
		.credential_injected = exchange->credential_injected,
	};

	event_log_add(proxy_events(session->proxy), &event, exchange_matcher(exchange));
}

enum next_step {
	NEXT_REQUEST,
	NEXT_CLOSE,
	NEXT_ABORT, /* so that the guest cannot take a cut response for a whole one */
};

/* The event comes first, so that a client that has its answer also finds it in the log. */
static enum next_step conclude(struct session *session, struct exchange *exchange)
{
	bool is_cut = exchange->failure && exchange->status;

	if (exchange->failure && !*exchange->why.message)
		err_set(&exchange->why, ERR_FAILED, "%s", failure_info(exchange->failure)->cause);
	record(session, exchange);
	if (exchange->failure == FAILURE_CLIENT_GONE || session->cancelled)
		return NEXT_ABORT;
	if (exchange->failure && !is_cut)
		(exchange->is_open ? direct_refuse : exchange_refuse)(exchange);
	if (!wire_flush(exchange->wire,
			exchange->failure ? session->connect_ms : session->idle_ms) ||
	    is_cut)
		return NEXT_ABORT;
	session->idle_since = now_ms();
	return exchange->keep_alive && !exchange->failure ? NEXT_REQUEST : NEXT_CLOSE;
}

/* What lasts from one request to the next. */
struct connection {
	struct wire wire;
	struct origin
		connected; /* what the guest takes itself for connected to; port 0 if the proxy */
	struct own_server own_server;
};

/* A TLS client can be told why only in the answer to a request, which is refused in its turn. */
static bool start_requests(struct session *session, struct exchange *exchange)
{
	if (exchange->origin.scheme == SCHEME_HTTP)
		return true;
	if (exchange->rule)
		return intercept(session, exchange);
	deny_origin(exchange);
	return intercept(session, exchange) &&
	       (exchange->wire->in.len || wire_fill(exchange->wire, direct_deadline(exchange)));
}

static enum next_step serve_open(struct session *session, struct connection *connection,
				 struct exchange *exchange)
{
	exchange->status = 0;
	exchange->keep_alive = false;
	direct_find_protocol(exchange);
	connection->connected = exchange->origin;
	if (exchange->origin.scheme != SCHEME_TCP) {
		if (start_requests(session, exchange))
			return NEXT_REQUEST;
	} else if (exchange->rule) {
		forward_tunnel(session->upstreams, exchange);
	} else if (!exchange->wire->in.len && direct_has_web_rule(exchange)) {
		return NEXT_CLOSE; /* a spare connection that the client never used */
	} else {
		deny_origin(exchange);
	}
	return conclude(session, exchange);
}

static enum next_step serve_connect(struct session *session, struct connection *connection,
				    struct exchange *exchange)
{
	if (!admit_connect(exchange))
		return conclude(session, exchange);
	if ((exchange->rule->is_public || exchange->origin.scheme == SCHEME_HTTP) &&
	    answer_connect(exchange))
		return serve_open(session, connection, exchange);
	connection->connected = exchange->origin;
	if (exchange->origin.scheme == SCHEME_TCP)
		forward_tunnel(session->upstreams, exchange);
	else if (!exchange->failure && intercept(session, exchange))
		return NEXT_REQUEST;
	return conclude(session, exchange);
}

static enum next_step serve_request(struct session *session, struct connection *connection)
{
	const struct origin *connected = connection->connected.port ? &connection->connected : NULL;
	AUTO(exchange_release)
	struct exchange exchange = {
		.wire = &connection->wire,
		.cancelled = &session->cancelled,
		.connect_ms = session->connect_ms,
		.idle_ms = session->idle_ms,
		.started = now_ms(),
		.policy = proxy_policy(session->proxy),
		.origin = connection->connected,
	};

	secrets_collect(exchange.policy, &exchange.secrets);
	if (!connected && connection->wire.in.data[0] == DIRECT_MARK)
		return direct_read_destination(&exchange)
			       ? serve_open(session, connection, &exchange)
			       : conclude(session, &exchange);
	if (!read_head(&exchange))
		return conclude(session, &exchange);
	session->is_within_guest =
		!connected && own_server_reach(&connection->own_server, &session->guest, &exchange);
	if (session->is_within_guest)
		return own_server_relay(&connection->own_server, &exchange) ? NEXT_REQUEST
									    : NEXT_CLOSE;
	if (exchange.failure || !check_head(&exchange))
		return conclude(session, &exchange);
	if (!connected && streq(exchange.request.method, "CONNECT"))
		return serve_connect(session, connection, &exchange);
	if (admit_request(&exchange, connected))
		(exchange.is_websocket ? forward_websocket : forward_request)(session->upstreams,
									      &exchange);
	return conclude(session, &exchange);
}

void session_serve(struct session *session)
{
	struct connection connection = { .wire.fd = session->fd };
	enum next_step next = NEXT_REQUEST;

	while (next == NEXT_REQUEST && await_request(session, &connection.wire))
		next = serve_request(session, &connection);
	own_server_close(&connection.own_server);
	if (next != NEXT_ABORT && !session->cancelled)
		wire_finish(&connection.wire);
	wire_release(&connection.wire);
}
