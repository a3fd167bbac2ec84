/* A request that is admitted names the allowed origin, and cannot add lines to what is sent on. */
#include "tests/fuzz/fuzz.h"

#include "vm/net/proxy/admit.h"
#include "vm/net/proxy/frames.h"

static const char policy_text[] = "{\"allow\":[{\"origin\":\"http://a\",\"pathPrefixes\":[\"/p\"]},"
				  "{\"origin\":\"https://a\"}]}";

static void check_admitted(struct exchange *exchange)
{
	AUTO(strlist_release) struct strlist lines = { 0 };
	AUTO(buf_release) struct buf body = { 0 };
	size_t framed = exchange->wire->in.len;

	assert(streq(origin_authority(&exchange->origin), "a"));
	assert(exchange->target[0] == '/' && !strpbrk(exchange->target, " \r\n"));
	assert(exchange->origin.scheme == SCHEME_HTTPS || !strstr(exchange->path, "/../"));
	exchange_request_fields(exchange, &lines);
	for (size_t i = 0; i < lines.count; i++)
		assert(!strpbrk(lines.items[i], "\r\n"));
	http_body_decode(&exchange->body, &exchange->wire->in, &body);
	assert(body.len + exchange->wire->in.len <= framed);
}

static void read_as_request(struct wire *wire, size_t head_size)
{
	static const atomic_bool cancelled;
	struct err err;
	AUTO(cJSON_Delete) cJSON *document = json_parse(policy_text, sizeof(policy_text) - 1, &err);
	AUTO(exchange_release) struct exchange exchange = {
		.wire = wire,
		.cancelled = &cancelled,
		.policy = policy_parse(document, NULL, &err),
	};

	if (http_parse_request(wire->in.data, head_size, &exchange.request) ||
	    http_check_request(&exchange.request, &exchange.body))
		return;
	buf_consume(&wire->in, head_size);
	if (streq(exchange.request.method, "CONNECT"))
		assert(!admit_connect(&exchange) || streq(exchange.origin.text, "https://a"));
	else if (admit_request(&exchange, NULL))
		check_admitted(&exchange);
	else
		exchange_refuse(&exchange);
}

static void read_as_server_bytes(const uint8_t *data, size_t size, size_t head_size)
{
	AUTO(http_head_release) struct http_head response = { 0 };
	AUTO(strlist_release) struct strlist secrets = { 0 };
	struct wire wire = { 0 };

	if (head_size && !http_parse_response((const char *)data, head_size, &response))
		assert(response.status >= 100 && response.status <= 999);
	strlist_add_all(&secrets, STRINGS("aab", "a/b c+d=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"));

	AUTO(matcher_free) struct matcher *matcher = matcher_new(&secrets);
	AUTO(frame_filter_free) struct frame_filter *filter = frame_filter_new(matcher);

	buf_add(&wire.in, data, size);
	frame_filter_run(filter, &wire.in, &wire.out);
	wire_release(&wire);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire wire = { 0 };

	/* A seed is one line, so | stands for a line's end. */
	for (size_t i = 0; i < size; i++)
		buf_add(&wire.in, data[i] == '|' ? "\r\n" : (const char *)data + i,
			1 + (data[i] == '|'));

	size_t head_size = http_head_size(wire.in.data, wire.in.len, 0);

	read_as_server_bytes((const uint8_t *)buf_str(&wire.in), wire.in.len, head_size);
	if (head_size)
		read_as_request(&wire, head_size);
	wire_release(&wire);
	return 0;
}
