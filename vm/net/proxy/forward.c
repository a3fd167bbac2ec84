#include "vm/net/proxy/forward.h"

#include <strings.h>

#include "util/clock.h"
#include "vm/net/proxy/range.h"
#include "vm/net/proxy/redact.h"

/*
 * A body that arrives whole within these bounds is sent with its length, which some servers need,
 * and can be sent again if a kept connection turns out to be dead. Any other is streamed.
 */
#define READ_AHEAD_LIMIT MIB
#define READ_AHEAD_PAUSE_MS 1000

/* How long the end of a stream waits for more, if its origin is never sent a secret. */
#define HOLD_BACK_MS 1000

struct transfer {
	struct exchange *exchange;
	struct progress progress;
	struct curl_slist *fields;
	struct buf upload; /* decoded, and not yet given to libcurl */
	struct buf head;
	size_t head_total; /* interim responses count too */
	bool is_chunked;
	struct redactor redactor;
	struct buf redacted;
	int64_t age_at;
	struct range range;
};

static void auto_transfer_release(struct transfer *transfer)
{
	if (transfer->fields)
		curl_slist_free_all(transfer->fields);
	buf_release(&transfer->upload);
	buf_release(&transfer->head);
	buf_release(&transfer->redacted);
	redactor_release(&transfer->redactor);
}

/* Reads until upload holds wanted bytes, the body ends, or the guest pauses for pause_ms. */
static bool read_body(struct transfer *transfer, size_t wanted, int64_t pause_ms)
{
	struct exchange *exchange = transfer->exchange;
	struct wire *wire = exchange->wire;

	do {
		enum failure failure =
			http_body_decode(&exchange->body, &wire->in, &transfer->upload);

		if (failure)
			return exchange_fail(exchange, failure);
		if (exchange->body.state == BODY_ENDED || transfer->upload.len >= wanted)
			return true;
	} while (wire_fill(wire, now_ms() + pause_ms));
	return !wire->ended || exchange_fail(exchange, FAILURE_INVALID_BODY);
}

static size_t on_upload(char *to, size_t one, size_t room, void *context)
{
	struct transfer *transfer = context;
	struct exchange *exchange = transfer->exchange;
	struct buf *upload = &transfer->upload;

	(void)one;
	if (!upload->len && !read_body(transfer, 1, 0))
		return CURL_READFUNC_ABORT;

	/* Waiting here would leave an answer unread that the server gave early. */
	exchange->awaits_body = !upload->len && exchange->body.state != BODY_ENDED;
	if (exchange->awaits_body)
		return CURL_READFUNC_PAUSE;

	size_t len = MIN(room, upload->len);

	memcpy(to, buf_str(upload), len);
	buf_consume(upload, len);
	transfer->progress.activity++;
	return len;
}

/* Whether each field of that name has one of the values. */
static bool only_values(const struct http_head *head, const char *name, const char *const *values)
{
	for (size_t i = 0; i < head->field_count; i++)
		if (strcasecmp(head->fields[i].name, name) == 0 &&
		    !http_name_in(head->fields[i].value, values))
			return false;
	return true;
}

static enum failure check_response(const struct exchange *exchange,
				   const struct http_head *response)
{
	const char *length = http_field(response, "content-length");

	if (length && (!parse_uint(length, 0, INT64_MAX, &(uint64_t){ 0 }) ||
		       !only_values(response, "content-length", STRINGS(length))))
		return FAILURE_UPSTREAM;
	if (!only_values(response, "transfer-encoding", STRINGS("chunked")) ||
	    (exchange->secrets.count &&
	     !only_values(response, "content-encoding",
			  STRINGS("", "identity", "gzip", "x-gzip", "deflate"))))
		return FAILURE_UPSTREAM_COMPRESSION;
	return FAILURE_NONE;
}

static void queue_response_head(struct transfer *transfer, const struct http_head *response)
{
	struct exchange *exchange = transfer->exchange;
	struct buf *out = &exchange->wire->out;
	const char *length = http_field(response, "content-length");
	bool has_body = !streq(exchange->request.method, "HEAD") && response->status != 204 &&
			response->status != 304;

	/* Redaction changes the length. */
	if (http_field(response, "transfer-encoding") ||
	    (exchange->secrets.count && (has_body || http_field(response, "content-encoding"))))
		length = NULL;
	transfer->is_chunked = has_body && !length && !exchange->request.is_http_1_0;
	if (exchange->body.state != BODY_ENDED || (has_body && !length && !transfer->is_chunked))
		exchange->keep_alive = false;

	exchange_begin_response(exchange, response);
	if (length)
		buf_printf(out, "Content-Length: %s\r\n", length);
	if (transfer->is_chunked)
		buf_add_str(out, "Transfer-Encoding: chunked\r\n");

	/* Even over HTTP/1.1, apk keeps a connection only if it is told so. */
	buf_printf(out, "Connection: %s\r\n\r\n", exchange->keep_alive ? "keep-alive" : "close");
}

static enum failure take_response_head(struct transfer *transfer)
{
	AUTO(http_head_release) struct http_head response = { 0 };
	enum failure failure =
		http_parse_response(transfer->head.data, transfer->head.len, &response);

	buf_truncate(&transfer->head, 0);
	if (!failure && response.status == 101)
		return FAILURE_UPSTREAM_UPGRADE;
	if (failure || response.status < 200 ||
	    (failure = check_response(transfer->exchange, &response)))
		return failure;
	if (!range_narrow(&transfer->range, &response)) {
		exchange_fail_because(transfer->exchange, FAILURE_UPSTREAM,
				      "the server sent a range that cannot be checked for secrets");
		err_hint(&transfer->exchange->why, "ask for the whole, with no Range");
		return FAILURE_UPSTREAM;
	}
	transfer->redactor.keeps_length = transfer->range.is_cut;
	queue_response_head(transfer, &response);
	return FAILURE_NONE;
}

/* Servers get the leniency that libcurl gives them: bare LFs and folded lines are mended. */
static size_t on_header(char *line, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	struct buf *head = &transfer->head;
	enum failure failure = FAILURE_NONE;
	size_t len = size;

	(void)one;
	if (transfer->exchange->status)
		return size; /* a trailer */
	transfer->progress.activity++;
	transfer->head_total += size;
	while (len && (line[len - 1] == '\n' || line[len - 1] == '\r'))
		len--;
	if (len && head->len && (line[0] == ' ' || line[0] == '\t'))
		buf_truncate(head, head->len - 2);
	buf_add(head, line, len);
	buf_add_str(head, "\r\n");
	if (transfer->head_total > HTTP_HEAD_LIMIT)
		failure = FAILURE_UPSTREAM_HEAD_SIZE;
	else if (!len)
		failure = take_response_head(transfer);
	return failure ? exchange_fail(transfer->exchange, failure) : size;
}

static void queue_body(struct transfer *transfer, const char *data, size_t len)
{
	struct buf *out = &transfer->exchange->wire->out;

	if (len && transfer->is_chunked)
		buf_printf(out, "%zx\r\n", len);
	buf_add(out, data, len);
	if (len && transfer->is_chunked)
		buf_add_str(out, "\r\n");
}

static void queue_redacted(struct transfer *transfer)
{
	range_cut(&transfer->range, &transfer->redacted);
	queue_body(transfer, buf_str(&transfer->redacted), transfer->redacted.len);
	buf_truncate(&transfer->redacted, 0);
}

/* Keeps a stream without line ends moving, as of dots or of words. */
static int64_t on_pause(void *context)
{
	struct transfer *transfer = context;

	if (!redactor_holds_back(&transfer->redactor)) {
		transfer->age_at = 0;
		return NO_DEADLINE;
	}
	if (now_ms() >= transfer->age_at) {
		redactor_age(&transfer->redactor, &transfer->redacted);
		queue_redacted(transfer);
		transfer->age_at = now_ms() + HOLD_BACK_MS;
	}
	return transfer->age_at;
}

static size_t on_body(char *data, size_t one, size_t len, void *context)
{
	struct transfer *transfer = context;
	struct exchange *exchange = transfer->exchange;

	(void)one;
	transfer->progress.activity++;
	if (!exchange->status)
		return exchange_fail(exchange, FAILURE_UPSTREAM);
	if (wire_unsent(exchange->wire) >= WIRE_BATCH && !exchange_flush(exchange))
		return 0;
	if (exchange->secrets.count) {
		redactor_add(&transfer->redactor, data, len, &transfer->redacted);
		queue_redacted(transfer);
	} else {
		queue_body(transfer, data, len);
	}
	return len;
}

static void describe_fields(struct transfer *transfer, CURL *curl)
{
	AUTO(secrets_release) struct strlist lines = { 0 };

	exchange_request_fields(transfer->exchange, &lines);

	/* To libcurl, "Name;" is a field with no value and "Name:" keeps it from adding its own. */
	for (size_t i = 0; i < lines.count; i++) {
		char *colon = strchr(lines.items[i], ':');

		if (streq(colon, ": "))
			memcpy(colon, ";", sizeof(";"));
	}
	strlist_add_all(&lines, STRINGS("Accept:", "Content-Type:", "Expect:"));
	for (size_t i = 0; i < lines.count; i++)
		transfer->fields = curl_slist_append(transfer->fields, lines.items[i]);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->fields);

	/* This also decodes what a server compresses all the same. */
	if (transfer->exchange->secrets.count)
		curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
}

static void describe_body(struct transfer *transfer, CURL *curl)
{
	const struct exchange *exchange = transfer->exchange;
	const struct http_body *body = &exchange->body;
	curl_off_t len = (curl_off_t)transfer->upload.len;

	if (streq(exchange->request.method, "HEAD")) {
		curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
	} else if (body->state != BODY_ENDED) {
		curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
				 body->state == BODY_SIZED ? len + (curl_off_t)body->left : -1);
		curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_upload);
		curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
	} else if (http_field(&exchange->request, "content-length") ||
		   http_field(&exchange->request, "transfer-encoding")) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, len);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_str(&transfer->upload));
	}
}

static void describe_request(struct transfer *transfer, const struct upstream *upstream)
{
	const struct exchange *exchange = transfer->exchange;
	CURL *curl = upstream_handle(upstream);
	AUTO(free)
	char *target =
		xasprintf("%s%s", upstream_needs_whole_url(upstream) ? exchange->origin.text : "",
			  exchange->target);

	curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, target);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, exchange->request.method);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	describe_fields(transfer, curl);
	describe_body(transfer, curl);
}

static bool invite_body(struct exchange *exchange)
{
	if (exchange->body.state == BODY_ENDED || exchange->request.is_http_1_0 ||
	    !http_field(&exchange->request, "expect"))
		return true;
	buf_add_str(&exchange->wire->out, "HTTP/1.1 100 Continue\r\n\r\n");
	return exchange_flush(exchange);
}

bool forward_request(struct upstreams *upstreams, struct exchange *exchange)
{
	AUTO(transfer_release)
	struct transfer transfer = { .exchange = exchange,
				     .redactor = { exchange_matcher(exchange) } };
	AUTO(upstream_close) struct upstream *upstream = upstream_open(upstreams, exchange);

	if (!upstream || !invite_body(exchange) ||
	    !read_body(&transfer, READ_AHEAD_LIMIT, MIN(READ_AHEAD_PAUSE_MS, exchange->idle_ms)))
		return false;
	if (!exchange->rule->credential.header)
		transfer.progress = (struct progress){ .on_pause = on_pause, .context = &transfer };
	else if (exchange->secrets.count)
		range_widen(&transfer.range, &exchange->request, matcher_reach(exchange->matcher));
	describe_request(&transfer, upstream);
	if (!upstream_transfer(upstream, exchange, &transfer.progress))
		return false;
	if (!exchange->status)
		return exchange_fail(exchange, FAILURE_UPSTREAM);
	redactor_finish(&transfer.redactor, &transfer.redacted);
	queue_redacted(&transfer);
	if (transfer.is_chunked)
		buf_add_str(&exchange->wire->out, "0\r\n\r\n");
	return true;
}
