/* One request on a guest's connection, as the steps that handle it share it. */
#ifndef ESQ_VM_NET_PROXY_EXCHANGE_H
#define ESQ_VM_NET_PROXY_EXCHANGE_H

#include "vm/net/proxy/http.h"
#include "vm/net/proxy/matcher.h"
#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/wire.h"

struct exchange {
	struct wire *wire;
	const atomic_bool *cancelled; /* set just before the wire's socket is shut down */
	int64_t connect_ms, idle_ms;
	int64_t started;
	struct policy *policy;
	struct strlist secrets; /* all that must be redacted */
	struct matcher *matcher; /* see exchange_matcher */

	struct http_head request;
	struct http_body body;
	struct origin origin; /* its text is empty until it is known */
	char *target; /* path and query */
	char *path;
	const struct rule *rule;
	struct strlist own_secret; /* one item, if the rule has a credential */
	bool is_websocket;
	bool is_open; /* the guest takes itself for connected to the origin, and awaits no answer */

	bool credential_injected;
	int status; /* 0 until a response has begun */
	bool keep_alive;
	bool awaits_body; /* the upload is paused until the guest sends more */
	enum failure failure;
	struct err why; /* may be empty; the guest is told */
};

/* The first failure stands. These return false. */
bool exchange_fail(struct exchange *exchange, enum failure failure);
bool exchange_fail_because(struct exchange *exchange, enum failure failure, const char *format, ...)
	PRINTF(3, 4);

/* Made of the secrets on first use, so call it only once none will be added. */
const struct matcher *exchange_matcher(struct exchange *exchange);

/* Sends what is queued for the guest, waiting as long as it keeps reading. */
bool exchange_flush(struct exchange *exchange);

/* Adds the request's lines for the server: no framing, no hop fields, and the real credential. */
void exchange_request_fields(struct exchange *exchange, struct strlist *lines);

/* Queues the status line and the fields that pass, redacted. Framing and the blank line follow. */
void exchange_begin_response(struct exchange *exchange, const struct http_head *response);

/* One line for the guest on the failure's cause and the next step. The caller frees it. */
char *exchange_explain(struct exchange *exchange);

/* Queues the answer for a failure. */
void exchange_refuse(struct exchange *exchange);

void exchange_release(struct exchange *exchange);
#define auto_exchange_release exchange_release

#endif
