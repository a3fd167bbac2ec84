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

struct reply {
	unsigned status; /* 0 picks 200, or after a failure the one for the error's kind */
	struct strlist headers; /* names and values in turn */
	struct buf body;
	session_fn *session;
	size_t max_message;
};

/* What a listener serves: a sandbox from its owner, or pages that are a client of one. */
struct site {
	const struct route *routes; /* ends with { 0 } */
	const struct access_tokens *tokens;
	struct server *server;
	const struct client *client;
};

struct request {
	const struct site *site;
	struct server *server;
	struct lease lease; /* lease.sandbox is the VM, unless the route is ROUTE_NO_LEASE */
	bool on_unix_socket; /* so the sender is the user who owns the sandbox */
	int socket; /* poll it for os_poll_hangup to learn that the client has left */
	const char *method;
	char *path; /* as sent, without the query */
	const char *tail; /* what the * of the route's path matched */
	struct strlist query; /* NAME=VALUE, decoded; read it with strlist_get_env */
	struct headers headers;
	struct buf body;
	bool body_too_large;
	struct reports reports; /* what the handler has reported, which reply_json adds */
	struct reply reply;
	void (*on_end)(struct request *request); /* called once the reply is sent or given up */
};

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

/* Every reply has Cache-Control and X-Content-Type-Options already. */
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
