/*
 * What a route's handler works with. A handler runs on its connection's thread once the whole body
 * is in, and may block. It returns reply_*(...), or false with err filled, which becomes
 * {"error": ...} with the status that the error's kind stands for.
 */
#ifndef ESQ_SERVE_HTTP_REQUEST_H
#define ESQ_SERVE_HTTP_REQUEST_H

#include "serve/http/server.h"
#include "serve/http/websocket.h"
#include "util/report.h"

struct request;

typedef bool route_fn(struct request *request, struct err *err);

/* Runs a WebSocket until it should close, and returns the close code. */
typedef enum close_code session_fn(struct request *request, struct websocket *ws);

/* Makes the next part of a reply, and may block. 0 is its end, and -1 cuts the connection. */
typedef ssize_t stream_fn(struct request *request, char *data, size_t max);

/* Takes the next piece of a body, and may block. At the end len is 0, and it makes the reply. */
typedef bool body_fn(struct request *request, const char *data, size_t len, struct err *err);

/* Runs an upgraded connection until it should close. early is what was read past the head. */
typedef void tunnel_fn(struct request *request, int socket, const char *early, size_t early_len);

struct reply {
	unsigned status; /* 0 picks 200, or after a failure the one for the error's kind */
	struct strlist headers; /* names and values in turn */
	struct buf body;
	session_fn *session;
	size_t max_message;
	stream_fn *stream; /* in place of the body */
	int64_t stream_length; /* or -1 */
	tunnel_fn *tunnel; /* with the status 101 */
	bool is_relayed; /* so it gets no header of ours, and a client that stops reading is cut */
};

/* What a listener serves: a sandbox from its owner, pages that are a client of one, or a gateway.
 */
struct site {
	const struct route *routes; /* ends with { 0 } */
	const struct access_tokens *tokens;
	struct server *server;
	const struct client *client;

	/* A site with keys of its own admits every user, and sets these in place of the above. */
	const struct route *(*find_route)(struct request *request, struct err *err);
	void (*reply_error)(struct request *request, const struct err *err);
	const char *tls_certificate, *tls_key; /* paths, or NULL */
};

struct request {
	const struct site *site;
	struct server *server;
	struct lease lease; /* lease.sandbox is the VM, unless the route is ROUTE_NO_LEASE */
	bool on_unix_socket; /* so the sender is the user who owns the sandbox */
	struct connection *connection; /* NULL unless the site has keys of its own */
	bool is_visitor; /* it has no key or token, but may be let in */
	int socket; /* poll it for os_poll_hangup to learn that the client has left */
	const char *method;
	char *path; /* as sent, without the query */
	char *target; /* as sent, with it */
	const char *tail; /* what the * of the route's path matched */
	struct strlist segments; /* what each {} matched, decoded */
	struct strlist query; /* NAME=VALUE, decoded; read it with strlist_get_env */
	struct headers headers;
	struct buf body;
	bool body_too_large;
	struct reports reports; /* what the handler has reported, which reply_json adds */
	struct reply reply;
	body_fn *take_body; /* see ROUTE_STREAMS_BODY */
	void *context; /* the site's */
	void (*on_end)(struct request *request); /* called once the reply is sent or given up */
};

/*
 * For find_route, once the sender has shown a right and before any long wait. Without it the
 * connection is soon cut (serve/http/connections.h), unless a handler has taken on the body.
 */
bool request_let_in(struct request *request, struct err *err);

/* Whether the sender is known to be the sandbox's user: by the unix socket, or the page key. */
bool request_is_trusted(const struct request *request);

/*
 * The body, if it is declared as JSON (else 415), within the route's limit (else 413) and an object
 * (else 400). The caller owns it.
 */
cJSON *request_json(struct request *request, struct err *err);
/* The same, if it has no key but the known ones. */
cJSON *request_fields(struct request *request, const char *const *known, struct err *err);

/* These return true. reply_json frees the value. */
bool reply_json(struct request *request, cJSON *value);
bool reply_bytes(struct request *request, const char *content_type, const void *data, size_t len);

/* length is -1 if unknown. stream must watch request->socket in any long wait. */
bool reply_stream(struct request *request, const char *content_type, int64_t length,
		  stream_fn *stream);

/* Every reply that is not relayed has Cache-Control and X-Content-Type-Options already. */
void reply_header(struct request *request, const char *name, const char *value);

/* Checks the handshake. session then runs on this thread, with the request and its lease. */
bool reply_websocket(struct request *request, session_fn *session, size_t max_message,
		     struct err *err);

/* Fails with a status that no kind of error stands for. Returns false. */
bool request_refuse(struct request *request, unsigned status, struct err *err, const char *format,
		    ...) PRINTF(4, 5);

/* Turns a handler's failure into the reply. */
void reply_error(struct request *request, const struct err *err);

#endif
