#include "serve/gateway/relay.h"

#include <pthread.h>
#include <strings.h>

#include "sandbox/errors.h"
#include "serve/api/tunnel.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/net/ports/sockets.h"
#include "vm/net/proxy/http.h"
#include "vm/net/proxy/wire.h"

#define INTERIM_LIMIT 16

struct relay {
	struct relay *next;
	char *sandbox;
	bool may_be_public;
	struct wire server;
	bool to_owner, sends_chunks, offers_upgrade;
	bool server_is_deaf; /* it takes no more of the request, but may have answered */
	struct http_body body; /* of the reply */
	bool body_ends_at_close;
	struct buf decoded;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct relay *relays;

static struct relay *relay_of(const struct request *request)
{
	return call_of(request)->state;
}

static void relay_free(void *state)
{
	struct relay *relay = state;
	struct relay **place = &relays;

	pthread_mutex_lock(&lock);
	while (*place != relay)
		place = &(*place)->next;
	*place = relay->next;
	pthread_mutex_unlock(&lock);
	close_fd(&relay->server.fd);
	wire_release(&relay->server);
	buf_release(&relay->decoded);
	free(relay->sandbox);
	free(relay);
}

/* The call owns it, also after a failure. */
static struct relay *relay_new(struct request *request, struct err *err)
{
	struct call *call = call_of(request);
	struct relay *relay = call->state = xcalloc(1, sizeof(*relay));
	size_t others = 0;

	call->free_state = relay_free;
	relay->sandbox = xstrdup(call->record.id);
	relay->may_be_public = call->port && call->port != INTERPRETER_PORT;
	relay->server.fd = -1;
	pthread_mutex_lock(&lock);
	for (const struct relay *each = relays; each; each = each->next)
		others += streq(each->sandbox, relay->sandbox) &&
			  each->may_be_public == relay->may_be_public;
	relay->next = relays;
	relays = relay;
	pthread_mutex_unlock(&lock);
	if (others < RELAY_LIMIT)
		return relay;
	err_set(err, ERR_BUSY, "%d requests to this sandbox are open already", RELAY_LIMIT);
	err_hint(err, "try again when one has ended");
	return NULL;
}

static bool bad_reply(struct request *request, const char *what, struct err *err)
{
	return request_refuse(request, 502, err, "the server in the sandbox %s", what);
}

/* Takes in what the server sends. False if the client has left. */
static bool await_server(struct request *request, short events)
{
	struct wire *server = &relay_of(request)->server;
	struct pollfd fds[] = { { server->fd, events }, { request->socket, os_poll_hangup } };

	os_poll(fds, ARRAY_SIZE(fds), -1);
	if (fds[0].revents && (events & POLLIN))
		wire_receive(server);
	return !fds[1].revents;
}

static bool client_left(struct err *err)
{
	return err_set(err, ERR_INTERRUPTED, "the client has left");
}

/* libmicrohttpd sends no reply before the request is whole, so an early one has to be held. */
static bool send_all(struct request *request, struct err *err)
{
	struct relay *relay = relay_of(request);
	struct wire *server = &relay->server;

	while (!relay->server_is_deaf && wire_unsent(server)) {
		relay->server_is_deaf = !wire_send(server) || server->ended;
		if (relay->server_is_deaf || !wire_unsent(server))
			break;
		if (server->in.len > RELAY_EARLY_LIMIT)
			return bad_reply(request, "sent over 1 MiB before it had read the request",
					 err);
		if (!await_server(request, POLLIN | POLLOUT))
			return client_left(err);
	}
	buf_truncate(&server->out, 0);
	return true;
}

static bool read_head(struct request *request, struct http_head *head, struct err *err)
{
	struct wire *server = &relay_of(request)->server;
	size_t size, searched = 0;

	while (!(size = http_head_size(server->in.data, server->in.len, searched)) &&
	       (searched = server->in.len) <= RELAY_HEAD_LIMIT) {
		if (server->ended)
			return bad_reply(request, "closed the connection with no reply", err);
		if (!await_server(request, POLLIN))
			return client_left(err);
	}

	enum failure failure = size && size <= RELAY_HEAD_LIMIT
				       ? http_parse_response(server->in.data, size, head)
				       : FAILURE_UPSTREAM_HEAD_SIZE;

	if (failure == FAILURE_UPSTREAM_HEAD_SIZE)
		return bad_reply(request, "sent too many or too long headers", err);
	if (failure)
		return bad_reply(request, "did not answer in HTTP/1", err);
	buf_consume(&server->in, size);
	return true;
}

static bool read_final_head(struct request *request, struct http_head *head, struct err *err)
{
	for (int count = 0; count <= INTERIM_LIMIT; count++) {
		http_head_release(head);
		if (!read_head(request, head, err))
			return false;
		if (head->status >= 200 || head->status == 101)
			return true;
	}
	return bad_reply(request, "sent too many interim replies", err);
}

static ssize_t stream_body(struct request *request, char *data, size_t max)
{
	struct relay *relay = relay_of(request);
	struct wire *server = &relay->server;

	while (!relay->decoded.len) {
		enum failure failure = FAILURE_NONE;

		if (relay->body_ends_at_close)
			buf_swap(&server->in, &relay->decoded);
		else
			failure = http_body_decode(&relay->body, &server->in, &relay->decoded);

		/* Trailers are dropped. */
		if (failure == FAILURE_TRAILERS)
			relay->body.state = BODY_ENDED;
		else if (failure)
			return -1;
		if (relay->decoded.len)
			break;
		if (relay->body_ends_at_close ? server->ended : relay->body.state == BODY_ENDED)
			return 0;
		if (server->ended || !await_server(request, POLLIN))
			return -1;
	}

	size_t len = MIN(max, relay->decoded.len);

	memcpy(data, relay->decoded.data, len);
	buf_consume(&relay->decoded, len);
	return (ssize_t)len;
}

static void run_tunnel(struct request *request, int socket, const char *early, size_t early_len)
{
	struct wire *server = &relay_of(request)->server;
	struct buf for_server = { 0 };

	buf_add(&for_server, early, early_len);
	port_join_after(socket, &for_server, server->fd, &server->in, -1);
}

static bool take_refusal(struct request *request, int status, struct err *err)
{
	char text[16 * KIB];
	size_t len = 0;

	for (ssize_t got; len < sizeof(text); len += (size_t)got)
		if ((got = stream_body(request, text + len, sizeof(text) - len)) <= 0)
			break;

	AUTO(cJSON_Delete) cJSON *refusal = json_parse(text, len, err);

	request->reply.status = (unsigned)status;
	return error_from_json(err, error_for_status((unsigned)status), refusal);
}

static bool pass_reply_on(struct request *request, struct err *err)
{
	struct relay *relay = relay_of(request);
	AUTO(http_head_release) struct http_head head = { 0 };

	if (!read_final_head(request, &head, err))
		return false;
	if (head.status == 101 &&
	    !(relay->offers_upgrade && http_lists(&head, "upgrade", "websocket")))
		return bad_reply(request, "changed to a protocol that was not offered", err);
	if (http_read_framing(&head, &relay->body))
		return bad_reply(request, "sent a bad Content-Length or Transfer-Encoding", err);

	bool has_length = http_field(&head, "content-length") != NULL;

	relay->body_ends_at_close = !has_length && relay->body.state == BODY_ENDED;
	if (relay->to_owner && head.status >= 400)
		return take_refusal(request, head.status, err);
	for (const struct http_field *field = head.fields; field < head.fields + head.field_count;
	     field++)
		if (!http_is_hop_field(&head, field->name) &&
		    strcasecmp(field->name, "content-length") != 0)
			reply_header(request, field->name, field->value);
	request->reply.status = (unsigned)head.status;
	request->reply.is_relayed = true;

	/* libmicrohttpd 0.9.75 sends a last chunk even after these, which have no body. */
	if (!has_length && (head.status == 304 || streq(request->method, "HEAD")))
		reply_header(request, "Connection", "close");
	if (head.status != 101)
		return head.status == 204 ||
		       reply_stream(request, NULL, has_length ? (int64_t)relay->body.left : -1,
				    stream_body);
	reply_header(request, "Upgrade", "websocket");
	request->reply.tunnel = run_tunnel;
	return true;
}

static bool take_body(struct request *request, const char *data, size_t len, struct err *err)
{
	struct relay *relay = relay_of(request);
	struct buf *out = &relay->server.out;

	if (relay->sends_chunks)
		buf_printf(out, "%zx\r\n", len);
	buf_add(out, data, len);
	if (relay->sends_chunks)
		buf_add_str(out, "\r\n");
	return send_all(request, err) && (len || pass_reply_on(request, err));
}

/* libmicrohttpd lets these through, and the next server might split the line at them. */
static bool has_blank_or_control(const char *text)
{
	while ((unsigned char)*text > ' ' && *text != 0x7f)
		text++;
	return *text != '\0';
}

static bool send_head(struct request *request, const char *target, const struct strlist *fields,
		      struct err *err)
{
	const struct headers *headers = &request->headers;
	const char *length = headers_get(headers, "Content-Length");
	struct relay *relay = relay_of(request);
	struct buf *out = &relay->server.out;

	if (!http_is_token(request->method) || has_blank_or_control(target))
		return err_set(err, ERR_INVALID, "the request line holds a forbidden character");
	relay->sends_chunks = headers_get(headers, "Transfer-Encoding") != NULL;

	/* After any other upgrade, such as to HTTP/2, further requests would pass with their keys.
	 */
	relay->offers_upgrade = headers_list(headers, "Upgrade", "websocket") &&
				headers_list(headers, "Connection", "upgrade");
	buf_printf(out, "%s %s HTTP/1.1\r\n", request->method, target);
	for (size_t i = 0; i < fields->count; i += 2)
		buf_printf(out, "%s: %s\r\n", fields->items[i], fields->items[i + 1]);
	if (length)
		buf_printf(out, "Content-Length: %s\r\n", length);
	if (relay->sends_chunks)
		buf_add_str(out, "Transfer-Encoding: chunked\r\n");
	buf_add_str(out, relay->offers_upgrade ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
					       : "Connection: close\r\n\r\n");
	set_nonblocking(relay->server.fd);
	request->take_body = take_body;
	return send_all(request, err);
}

bool relay_to_port(struct request *request, const struct strlist *fields, struct err *err)
{
	const struct call *call = call_of(request);
	struct relay *relay = relay_new(request, err);
	AUTO(free) char *route = xasprintf(TUNNEL_ROUTE "%u", call->port);

	if (!relay)
		return false;
	relay->server.fd = client_upgrade(call->client, route, &relay->server.in, err);
	if (relay->server.fd >= 0)
		return send_head(request, request->target, fields, err);
	if (err->kind != ERR_NOT_FOUND)
		return false;
	request_refuse(request, 502, err, "The sandbox is running but port is not open");
	return err_hint(err, "nothing in it listens on port %u of 127.0.0.1 or ::1", call->port);
}

bool relay_to_owner(struct request *request, const char *target, const struct strlist *fields,
		    struct err *err)
{
	struct relay *relay = relay_new(request, err);

	if (!relay)
		return false;
	relay->to_owner = true;
	relay->server.fd = client_connect(call_of(request)->client, err);
	return relay->server.fd >= 0 && send_head(request, target, fields, err);
}

bool relay_websocket(struct request *request, int socket, struct err *err)
{
	struct relay *relay = relay_new(request, err);

	if (!relay) {
		close(socket);
		return false;
	}
	relay->server.fd = socket;
	set_nonblocking(socket);
	if (!reply_websocket(request, NULL, 0, err))
		return false;
	request->reply.tunnel = run_tunnel;
	return true;
}
