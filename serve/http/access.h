/* Judges the head of an HTTP request: is it unambiguous, and may its sender use the route? No I/O.
 */
#ifndef ESQ_SERVE_HTTP_ACCESS_H
#define ESQ_SERVE_HTTP_ACCESS_H

#include "util/err.h"

#define HEADERS_MAX 100
#define TERMINAL_SUBPROTOCOL "sandbox-terminal"

struct header {
	const char *name;
	const char *value;
};

/* The strings are borrowed. */
struct headers {
	struct header items[HEADERS_MAX];
	size_t count;
};

/* Names are compared without case. headers_get gives NULL unless there is exactly one. */
size_t headers_count(const struct headers *headers, const char *name);
const char *headers_get(const struct headers *headers, const char *name);

/* Whether a comma-separated header lists the word, in any case. */
bool headers_list(const struct headers *headers, const char *name, const char *word);

/* Refuses what two HTTP parsers could read differently. The connection must then be closed. */
bool headers_check_syntax(const struct headers *headers, struct err *err);

enum access_rule {
	ACCESS_PROGRAMS, /* no Origin at all, so no web page */
	ACCESS_PAGE, /* no Origin, or our own */
	ACCESS_TERMINAL, /* a program, or our own page with the terminal token as a subprotocol */
	ACCESS_PROXY_TOKEN, /* as ACCESS_PAGE, with X-Proxy-Token unless on the unix socket */
	ACCESS_PAGE_KEY, /* as ACCESS_PAGE, with the page key */
};

/* Each is 32 random bytes as unpadded base64url. */
struct access_tokens {
	char terminal[44];
	char proxy[44];
	char page_key[44]; /* never sent over TCP, where any allowed user could read it */
};

void access_tokens_init(struct access_tokens *tokens);

/* From X-Esq-Key or, for a WebSocket, the subprotocol esq-key.KEY; or NULL. The caller frees it. */
char *access_offered_page_key(const struct headers *headers);
bool access_has_page_key(const struct headers *headers, const struct access_tokens *tokens);

bool access_check(const struct headers *headers, enum access_rule rule,
		  const struct access_tokens *tokens, bool on_unix_socket, struct err *err);

#endif
