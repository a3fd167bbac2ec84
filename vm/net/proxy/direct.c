#include "vm/net/proxy/direct.h"

#include "util/bytes.h"
#include "util/clock.h"
#include "vm/net/proxy/admit.h"

#define DESTINATION_LIMIT (HOST_NAME_LIMIT + sizeof("\1:65535\n"))
#define FIRST_BYTES_MS 1000
#define METHOD_LIMIT 20
#define TLS_HANDSHAKE 22

#define SSH_DISCONNECT 1
#define SSH_HOST_NOT_ALLOWED 1
#define SSH_BLOCK 8

#define POSTGRES_OFFER_SIZE 8
#define POSTGRES_OFFER 1234 /* of TLS or GSS encryption */
#define POSTGRES_VERSION 3

bool direct_read_destination(struct exchange *exchange)
{
	struct buf *in = &exchange->wire->in;
	const char *end;

	exchange->is_open = true;
	exchange->origin.scheme = SCHEME_TCP;
	exchange->request.method = "CONNECT";
	while (!(end = memchr(in->data, '\n', MIN(in->len, DESTINATION_LIMIT))))
		if (in->len >= DESTINATION_LIMIT ||
		    !wire_fill(exchange->wire, now_ms() + exchange->connect_ms))
			return exchange_fail(exchange, FAILURE_INVALID_HTTP);

	AUTO(free) char *destination = xstrndup(in->data + 1, (size_t)(end - in->data - 1));

	buf_consume(in, (size_t)(end + 1 - in->data));
	return origin_from_authority(SCHEME_TCP, destination, strlen(destination),
				     &exchange->origin) ||
	       exchange_fail_because(exchange, FAILURE_DENIED, "%s is not " HOST_FORM,
				     is_printable_ascii(destination) ? destination : "the host");
}

/* The rule that names the host and port with that scheme. The public one names none. */
static const struct rule *own_rule(const struct exchange *exchange, enum scheme scheme)
{
	struct origin origin = origin_with_scheme(&exchange->origin, scheme);
	const struct rule *rule = policy_find(exchange->policy, &origin);

	return rule && !rule->is_public ? rule : NULL;
}

bool direct_has_web_rule(const struct exchange *exchange)
{
	return own_rule(exchange, SCHEME_HTTP) || own_rule(exchange, SCHEME_HTTPS);
}

static bool is_web(const struct exchange *exchange)
{
	return exchange->origin.port == 80 || exchange->origin.port == 443 ||
	       direct_has_web_rule(exchange);
}

static bool speaks_ssh(const struct exchange *exchange)
{
	return skip_prefix(buf_str(&exchange->wire->in), "SSH-");
}

int64_t direct_deadline(const struct exchange *exchange)
{
	return now_ms() + (is_web(exchange) ? exchange->idle_ms : FIRST_BYTES_MS);
}

static enum scheme read_scheme(struct wire *wire, int64_t deadline)
{
	size_t method_len;

	while ((method_len = strspn(buf_str(&wire->in), "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) + 1 >=
		       wire->in.len &&
	       method_len <= METHOD_LIMIT && wire_fill(wire, deadline))
		continue;

	const char *start = buf_str(&wire->in);

	if (*start == TLS_HANDSHAKE)
		return SCHEME_HTTPS;
	return method_len && skip_prefix(start + method_len, " /") ? SCHEME_HTTP : SCHEME_TCP;
}

void direct_find_protocol(struct exchange *exchange)
{
	enum scheme scheme = own_rule(exchange, SCHEME_TCP)
				     ? SCHEME_TCP
				     : read_scheme(exchange->wire, direct_deadline(exchange));

	exchange->origin = origin_with_scheme(&exchange->origin, scheme);

	/* Or the public rule's tunnel would carry HTTP past the proxy. No web server takes SSH. */
	exchange->rule = scheme == SCHEME_TCP && is_web(exchange) && !speaks_ssh(exchange)
				 ? own_rule(exchange, SCHEME_TCP)
				 : policy_find(exchange->policy, &exchange->origin);
}

static void add_be32(struct buf *out, size_t number)
{
	store_be32(buf_reserve(out, 4), (uint32_t)number);
	buf_commit(out, 4);
}

static void refuse_ssh(struct buf *out, const char *text)
{
	/* The length of the padding, the type, the reason, the text and an empty language. */
	size_t len = 1 + 1 + 4 + 4 + strlen(text) + 4;
	size_t padding = 2 * SSH_BLOCK - (4 + len) % SSH_BLOCK;

	buf_add_str(out, "SSH-2.0-esq\r\n");
	add_be32(out, len + padding);
	buf_add_byte(out, (unsigned char)padding);
	buf_add_byte(out, SSH_DISCONNECT);
	add_be32(out, SSH_HOST_NOT_ALLOWED);
	add_be32(out, strlen(text));
	buf_add_str(out, text);
	for (size_t i = 0; i < 4 + padding; i++)
		buf_add_byte(out, 0);
}

static unsigned postgres_request(const struct buf *in)
{
	return in->len >= POSTGRES_OFFER_SIZE && load_be32(in->data) == in->len
		       ? load_be32(in->data + 4) >> 16
		       : 0;
}

/* Its clients show no error that comes before they have heard that there is no encryption. */
static void refuse_postgres(struct exchange *exchange, const char *text)
{
	struct wire *wire = exchange->wire;
	const char fields[] = "SFATAL\0C08004\0M";

	for (int offers = 0; offers < 2 && postgres_request(&wire->in) == POSTGRES_OFFER;
	     offers++) {
		buf_truncate(&wire->in, 0);
		buf_add_byte(&wire->out, 'N');
		if (wire_flush(wire, exchange->connect_ms))
			wire_fill(wire, now_ms() + exchange->connect_ms);
	}
	if (postgres_request(&wire->in) != POSTGRES_VERSION)
		return;
	buf_add_byte(&wire->out, 'E');
	add_be32(&wire->out, 4 + strlen(text) + sizeof(fields) + 1);
	buf_add(&wire->out, fields, sizeof(fields) - 1);
	buf_add_str(&wire->out, text);
	buf_add(&wire->out, "\0", 2);
}

void direct_refuse(struct exchange *exchange)
{
	AUTO(free) char *text = exchange_explain(exchange);

	if (speaks_ssh(exchange))
		refuse_ssh(&exchange->wire->out, text);
	else
		refuse_postgres(exchange, text);
}
