/* A strict reader of HTTP/1.x heads and request bodies. It does no I/O. */
#ifndef ESQ_VM_NET_PROXY_HTTP_H
#define ESQ_VM_NET_PROXY_HTTP_H

#include "util/buf.h"
#include "vm/net/proxy/failure.h"

#define HTTP_HEAD_LIMIT (64 * KIB)
#define HTTP_FIELD_LIMIT 100

struct http_field {
	const char *name;
	const char *value;
};

/* Every string points into text, which http_head_release frees. Zero is empty. */
struct http_head {
	char *text;
	const char *method, *target; /* of a request */
	int status; /* of a response */
	const char *phrase;
	bool is_http_1_0;
	struct http_field fields[HTTP_FIELD_LIMIT];
	size_t field_count;
};

void http_head_release(struct http_head *head);
#define auto_http_head_release http_head_release

/*
 * The size of the head that data starts with, or 0 if its end has not come. The first searched
 * bytes were given to an earlier call.
 */
size_t http_head_size(const char *data, size_t len, size_t searched);

/* Each reads one whole head. Release it after a failure too. */
enum failure http_parse_request(const char *data, size_t len, struct http_head *out);
enum failure http_parse_response(const char *data, size_t len, struct http_head *out);

/* The first field of that name, in any case, or NULL. */
const char *http_field(const struct http_head *head, const char *name);
size_t http_field_count(const struct http_head *head, const char *name);

/* Whether any field of that name lists the token. */
bool http_lists(const struct http_head *head, const char *name, const char *token);

/* Whether a field is for the next hop only, by its nature or because Connection names it. */
bool http_is_hop_field(const struct http_head *head, const char *name);

bool http_is_token(const char *text);
bool http_name_in(const char *name, const char *const *names);

/* Where a request's body stands. Zero is one that has ended. */
struct http_body {
	enum {
		BODY_ENDED,
		BODY_SIZED,
		BODY_CHUNK_SIZE,
		BODY_CHUNK_DATA,
		BODY_CHUNK_END,
		BODY_TRAILER,
	} state;
	uint64_t left; /* of the body or of the chunk */
};

enum failure http_read_framing(const struct http_head *head, struct http_body *body);

/* Does that too, and judges the fields that frame a request and govern its connection. */
enum failure http_check_request(const struct http_head *head, struct http_body *body);

/* Moves as much of the body as in holds, without its framing, to out. */
enum failure http_body_decode(struct http_body *body, struct buf *in, struct buf *out);

#endif
