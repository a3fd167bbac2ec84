#include "serve/http/listener.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>

#include "serve/http/connections.h"
#include "serve/http/gate.h"
#include "serve/http/router.h"
#include "serve/http/tls.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/os.h"
#include "util/text.h"
#include "util/thread.h"

#define MAX_CONNECTIONS 1024
#define CONNECTION_MEMORY (64 * KIB)
#define STREAM_BLOCK (128 * KIB)
#define TRIM_INTERVAL_MS 1000
#define LAST_REPLIES_MS 1000

/* A client that is cut off while it sends never reads why, so this much is read and dropped. */
#define MAX_DISCARDED_BODY (32 * MIB)

struct listener {
	struct site site;
	bool is_unix;
	struct MHD_Daemon *daemon;
	struct gate *gate;
	struct tls *tls; /* or NULL */
	struct connections *connections; /* NULL unless every user is admitted */
	atomic_uint exchanges;
	_Atomic int64_t trim_at;

	/* libmicrohttpd ends every connection at a stop, but for the upgraded ones. */
	pthread_mutex_t lock;
	struct open_session *sessions;
	bool stopping;
};

struct open_session {
	struct open_session *next;
	int socket;
};

/* A request, and how far reading it has got. */
struct exchange {
	struct request request;
	struct listener *listener;
	struct MHD_Connection *connection;
	struct strlist values; /* the headers' values, trimmed */
	const struct route *route; /* NULL if the reply is a refusal */
	bool started, is_use;
	bool folded, too_many_headers, nul_in_query;
	size_t max_body;
	uint64_t body_bytes;
};

/* Only this callback sees the target as it was sent; the decoded one ends at a %00. */
static void *begin_exchange(void *context, const char *target, struct MHD_Connection *connection)
{
	struct listener *listener = context;
	struct exchange *exchange = xcalloc(1, sizeof(*exchange));

	exchange->listener = listener;
	exchange->connection = connection;
	exchange->request.connection =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;
	exchange->request.site = &listener->site;
	exchange->request.server = listener->site.server;
	exchange->request.on_unix_socket = listener->is_unix;
	exchange->request.socket =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	exchange->request.path = target ? xstrndup(target, strcspn(target, "?")) : xstrdup("");
	exchange->request.target = xstrdup(target ? target : "");
	listener->exchanges++;
	return exchange;
}

/* 0 is none. Lift it while a handler waits, or that time counts against the client. */
static void set_idle_limit(const struct exchange *exchange, unsigned seconds)
{
	MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

/* The heap would otherwise stay as large as the largest reply that it ever held. */
static void trim_if_idle(struct listener *listener)
{
	if (listener->exchanges > 1 || now_ms() < listener->trim_at)
		return;
	listener->trim_at = now_ms() + TRIM_INTERVAL_MS;
	os_return_memory();
}

static void end_exchange(void *context, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode why)
{
	struct listener *listener = context;
	struct exchange *exchange = take_ptr(state);

	(void)connection;
	(void)why;
	if (!exchange)
		return;

	struct request *request = &exchange->request;

	server_release(request->server, &request->lease);
	if (exchange->is_use)
		server_end_use(request->server);
	if (request->on_end)
		request->on_end(request);
	if (request->reply.stream)
		set_idle_limit(exchange, IDLE_SECONDS);
	connection_end(exchange->request.connection);
	free(request->path);
	free(request->target);
	strlist_release(&request->segments);
	strlist_release(&request->query);
	buf_release(&request->body);
	strlist_release(&request->reply.headers);
	buf_release(&request->reply.body);
	strlist_release(&exchange->values);
	free(exchange);
	trim_if_idle(listener);
	listener->exchanges--;
}

static enum MHD_Result collect_header(void *context, enum MHD_ValueKind kind, const char *name,
				      size_t name_len, const char *value, size_t len)
{
	struct exchange *exchange = context;
	struct headers *headers = &exchange->request.headers;

	(void)kind;
	(void)name_len;
	if (headers->count == HEADERS_MAX) {
		exchange->too_many_headers = true;
		return MHD_NO;
	}

	/* Before 1.0 a folded line is appended to the name, which is moved past its value for that.
	 */
	exchange->folded |= len && (uintptr_t)name > (uintptr_t)value;
	while (len && (value[len - 1] == ' ' || value[len - 1] == '\t'))
		len--;

	char *trimmed = xstrndup(len ? value : "", len);

	strlist_add_owned(&exchange->values, trimmed);
	headers->items[headers->count++] = (struct header){ name, trimmed };
	return MHD_YES;
}

static enum MHD_Result collect_argument(void *context, enum MHD_ValueKind kind, const char *name,
					size_t name_len, const char *value, size_t len)
{
	struct exchange *exchange = context;

	(void)kind;
	exchange->nul_in_query |= strlen(name) != name_len || (value && strlen(value) != len);
	strlist_printf(&exchange->request.query, "%s=%s", name, value ? value : "");
	return MHD_YES;
}

static bool read_head(struct exchange *exchange, struct MHD_Connection *connection, struct err *err)
{
	struct request *request = &exchange->request;

	MHD_get_connection_values_n(connection, MHD_HEADER_KIND, collect_header, exchange);
	MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, collect_argument, exchange);
	if (exchange->too_many_headers)
		return request_refuse(request, 431, err, "send at most %d headers", HEADERS_MAX);
	if (exchange->folded)
		return err_set(err, ERR_INVALID, "a header is folded over several lines");
	if (request->path[0] != '/' || exchange->nul_in_query)
		return err_set(err, ERR_INVALID, "the target must start with / and hold no NUL");
	return headers_check_syntax(&request->headers, err);
}

static void add_session(struct listener *listener, struct open_session *session)
{
	pthread_mutex_lock(&listener->lock);
	session->next = listener->sessions;
	listener->sessions = session;
	if (listener->stopping)
		os_cut_socket(session->socket);
	pthread_mutex_unlock(&listener->lock);
}

static void remove_session(struct listener *listener, const struct open_session *session)
{
	struct open_session **place = &listener->sessions;

	pthread_mutex_lock(&listener->lock);
	while (*place != session)
		place = &(*place)->next;
	*place = session->next;
	pthread_mutex_unlock(&listener->lock);
}

static void cut_sessions(struct listener *listener)
{
	pthread_mutex_lock(&listener->lock);
	listener->stopping = true;
	for (const struct open_session *each = listener->sessions; each; each = each->next)
		os_cut_socket(each->socket);
	pthread_mutex_unlock(&listener->lock);
}

static void run_websocket(struct request *request, int socket, const char *early, size_t early_len)
{
	struct websocket *ws = websocket_new(socket, WEBSOCKET_SERVER, request->reply.max_message,
					     early, early_len);
	enum close_code code = request->reply.session(request, ws);

	server_release(request->server, &request->lease);
	websocket_finish(ws, code, request->server ? server_closing_fd(request->server) : -1);
	websocket_free(ws);
}

static void run_session(void *context, struct MHD_Connection *connection, void *state,
			const char *early, size_t early_len, MHD_socket socket,
			struct MHD_UpgradeResponseHandle *handle)
{
	const struct exchange *exchange = state;
	struct request *request = context;
	struct open_session session = { .socket = socket };

	(void)connection;
	if (!request->on_unix_socket)
		setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	add_session(exchange->listener, &session);
	(request->reply.tunnel ? request->reply.tunnel : run_websocket)(request, socket, early,
									early_len);
	remove_session(exchange->listener, &session);
	MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

static ssize_t read_stream(void *context, uint64_t position, char *data, size_t max)
{
	struct exchange *exchange = context;
	struct request *request = &exchange->request;

	(void)position;
	set_idle_limit(exchange, 0);

	ssize_t len = request->reply.stream(request, data, max);

	/* Only a command's reader may rightly stand still for long. */
	if (request->reply.is_relayed || request->reply.stream_length >= 0)
		set_idle_limit(exchange, IDLE_SECONDS);
	if (len < 0)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	return len ? len : MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *make_response(struct exchange *exchange)
{
	struct request *request = &exchange->request;
	struct reply *reply = &request->reply;

	if (reply->session || reply->tunnel)
		return MHD_create_response_for_upgrade(run_session, request);
	if (!reply->stream)
		return MHD_create_response_from_buffer(reply->body.len, reply->body.data,
						       MHD_RESPMEM_PERSISTENT);

	/* Chunks are made in the connection's own memory, so a large block would lie unused. */
	if (reply->stream_length < 0)
		return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 4 * KIB, read_stream,
							 exchange, NULL);
	return MHD_create_response_from_callback((uint64_t)reply->stream_length, STREAM_BLOCK,
						 read_stream, exchange, NULL);
}

static enum MHD_Result send_reply(struct exchange *exchange)
{
	struct request *request = &exchange->request;
	struct reply *reply = &request->reply;
	struct MHD_Response *response = make_response(exchange);

	if (!response)
		return MHD_NO;
	if (!reply->is_relayed) {
		reply_header(request, "Cache-Control", "no-store");
		reply_header(request, "X-Content-Type-Options", "nosniff");
	}
	for (size_t i = 0; i < reply->headers.count; i += 2)
		MHD_add_response_header(response, reply->headers.items[i],
					reply->headers.items[i + 1]);

	enum MHD_Result queued = MHD_queue_response(exchange->connection,
						    reply->status ? reply->status : 200, response);

	MHD_destroy_response(response);
	return queued;
}

/* What is left of the body is dropped, and the client has only so long to send it. */
static void refuse_body(struct exchange *exchange, const struct err *err)
{
	exchange->request.take_body = NULL;
	reply_error(&exchange->request, err);
	connection_end(exchange->request.connection);
}

/* After the end or a failure, the request has its reply and no take_body. */
static void pass_body_on(struct exchange *exchange, const char *data, size_t len)
{
	struct request *request = &exchange->request;
	struct err err = { 0 };

	set_idle_limit(exchange, 0);
	if (!request->take_body(request, data, len, &err))
		refuse_body(exchange, &err);
	if (!len)
		request->take_body = NULL;
	set_idle_limit(exchange, IDLE_SECONDS);
}

static enum MHD_Result finish_request(struct exchange *exchange)
{
	struct request *request = &exchange->request;
	const struct route *route = exchange->route;
	struct err err = { 0 };

	if (request->take_body)
		pass_body_on(exchange, "", 0);
	if (!route || (route->flags & ROUTE_STREAMS_BODY))
		return send_reply(exchange);
	reports_begin(&request->reports);
	if (request->server && !(route->flags & ROUTE_NO_LEASE) &&
	    !server_lease(request->server, &request->lease, &err)) {
		request->reply.status = 503;
		reply_error(request, &err);
	} else if (!route->handler(request, &err)) {
		reply_error(request, &err);
	}
	reports_end(&request->reports);
	reports_pass_on(&request->reports);
	reports_release(&request->reports);
	if (!request->reply.session)
		server_release(request->server, &request->lease);
	return send_reply(exchange);
}

static enum MHD_Result start_request(struct exchange *exchange, struct MHD_Connection *connection)
{
	struct request *request = &exchange->request;
	struct err err = { 0 };

	exchange->started = true;
	if (!read_head(exchange, connection, &err)) {
		reply_header(request, "Connection", "close");
		reply_error(request, &err);
		return send_reply(exchange);
	}
	exchange->route = route_find(request, &err);
	if (exchange->route && !(exchange->route->flags & ROUTE_STREAMS_BODY))
		exchange->max_body = exchange->route->max_body ? exchange->route->max_body
							       : ROUTE_DEFAULT_MAX_BODY;
	else if (!exchange->route || !exchange->route->handler(request, &err) ||
		 !request_let_in(request, &err))
		refuse_body(exchange, &err);

	/* A health check, or a page that polls, must not keep a forgotten sandbox up. */
	exchange->is_use =
		exchange->route && request->server &&
		(!streq(request->method, "GET") || headers_get(&request->headers, "Upgrade"));
	if (exchange->is_use)
		server_begin_use(request->server);

	const char *length = headers_get(&request->headers, "Content-Length");
	bool can_wait = headers_list(&request->headers, "Expect", "100-continue");
	uint64_t limit = exchange->max_body + (can_wait ? 0 : MAX_DISCARDED_BODY);
	uint64_t declared;

	if (!length || request->take_body || parse_uint(length, 0, limit, &declared))
		return MHD_YES;
	request->body_too_large = true;
	return finish_request(exchange);
}

static enum MHD_Result take_body(struct exchange *exchange, const char *data, size_t len)
{
	if (exchange->request.take_body) {
		pass_body_on(exchange, data, len);
		return MHD_YES;
	}
	exchange->body_bytes += len;
	if (exchange->body_bytes <= exchange->max_body)
		buf_add(&exchange->request.body, data, len);
	else
		exchange->request.body_too_large = true;
	return exchange->body_bytes <= exchange->max_body + MAX_DISCARDED_BODY ? MHD_YES : MHD_NO;
}

/* Called for the head, for each piece of the body, and at its end. */
static enum MHD_Result advance_exchange(void *context, struct MHD_Connection *connection,
					const char *decoded_path, const char *method,
					const char *version, const char *data, size_t *len,
					void **state)
{
	struct exchange *exchange = *state;
	size_t piece = *len;

	(void)context;
	(void)decoded_path;
	(void)version;
	exchange->request.method = method;
	*len = 0;
	if (!exchange->started)
		return start_request(exchange, connection);
	return piece ? take_body(exchange, data, piece) : finish_request(exchange);
}

static void count_connection(void *context, struct MHD_Connection *connection, void **counted,
			     enum MHD_ConnectionNotificationCode event)
{
	const struct listener *listener = context;
	int socket =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

	if (listener->connections && event == MHD_CONNECTION_NOTIFY_STARTED)
		*counted = connection_add(listener->connections, socket);
	else if (*counted)
		connection_remove(take_ptr(counted));
}

static struct MHD_Daemon *start_daemon(struct listener *listener)
{
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_CONNECTION_LIMIT, listener->connections
						       ? connections_most(listener->connections)
						       : MAX_CONNECTIONS },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)count_connection, listener },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY },
		{ MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS },
		{ MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)begin_exchange, listener },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)end_exchange, listener },
		{ MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES },
		{ MHD_OPTION_END },
	};
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
			 MHD_ALLOW_UPGRADE | MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET;

	return MHD_start_daemon(flags, 0, NULL, NULL, advance_exchange, NULL, MHD_OPTION_ARRAY,
				options, MHD_OPTION_END);
}

/* libmicrohttpd closes a connection that it has no room or no thread for. */
static void add_connection(int socket, void *context)
{
	const struct listener *listener = context;
	const struct sockaddr unused = { .sa_family = listener->is_unix || listener->tls
							      ? AF_UNIX
							      : AF_INET };

	/* A client on another machine can vanish in the middle of a silent stream. */
	if (listener->connections)
		setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	if (listener->tls)
		socket = tls_accept(listener->tls, socket);
	if (socket >= 0)
		MHD_add_connection(listener->daemon, socket, &unused, sizeof(unused));
}

static bool start_serving(struct listener *listener, int *socket, struct err *err)
{
	const struct site *site = &listener->site;

	if (!lazy_load(LAZY_MICROHTTPD, err) ||
	    (site->find_route && !(listener->connections = connections_new(err))) ||
	    (site->tls_key &&
	     !(listener->tls = tls_open(site->tls_certificate, site->tls_key, err))))
		return false;
	listener->daemon = start_daemon(listener);
	if (!listener->daemon)
		return err_sys(err, errno, "cannot start the HTTP server");
	listener->gate = gate_open(take_fd(socket), listener->is_unix || site->find_route,
				   add_connection, listener, err);
	return listener->gate != NULL;
}

struct listener *listener_start(struct site site, int socket, bool is_unix, struct err *err)
{
	struct listener *listener = xcalloc(1, sizeof(*listener));

	pthread_mutex_init(&listener->lock, NULL);
	listener->site = site;
	listener->is_unix = is_unix;
	if (start_serving(listener, &socket, err))
		return listener;
	close_fd(&socket);
	listener_stop(listener);
	return NULL;
}

void listener_stop(struct listener *listener)
{
	if (!listener)
		return;
	for (int64_t end = now_ms() + LAST_REPLIES_MS; listener->exchanges && now_ms() < end;)
		poll(NULL, 0, 1);
	gate_close(listener->gate);
	cut_sessions(listener);
	if (listener->daemon)
		MHD_stop_daemon(listener->daemon);
	tls_close(listener->tls);
	connections_free(listener->connections);
	pthread_mutex_destroy(&listener->lock);
	free(listener);
}
