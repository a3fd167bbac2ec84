#include "serve/gateway/envd/connect.h"

#include <errno.h>
#include <strings.h>

#include "util/bytes.h"
#include "util/text.h"

#define FRAME_HEAD 5 /* a byte of flags, and the length */
#define FLAG_END 2
#define DEFAULT_KEEPALIVE_SECONDS 90
#define MAX_TIMER 9999999999 /* Connect allows ten digits */

static bool check_head(const struct headers *headers, const char *type, const char *encoding_header,
		       struct err *err)
{
	const char *given = headers_get(headers, "Content-Type");
	const char *encoding = headers_get(headers, encoding_header);

	if (!given || strcspn(given, "; ") != strlen(type) ||
	    strncasecmp(given, type, strlen(type)) != 0)
		return err_set(err, ERR_INVALID, "this call must be sent as %s", type);
	if (encoding && !streq(encoding, "identity"))
		return err_set(err, ERR_INVALID, "this call must be sent without compression");
	return true;
}

static cJSON *parse_message(const char *text, size_t len, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message = json_parse(text, len, err);

	if (!message) {
		err_wrap(err, "cannot read the message");
		return NULL;
	}
	if (!cJSON_IsObject(message)) {
		err_set(err, ERR_INVALID, "the message must be a JSON object");
		return NULL;
	}
	return take_ptr(&message);
}

cJSON *connect_read_unary(const struct headers *headers, const struct buf *body, struct err *err)
{
	if (!check_head(headers, CONNECT_UNARY_TYPE, "Content-Encoding", err))
		return NULL;
	return parse_message(buf_str(body), body->len, err);
}

bool connect_check_stream(const struct headers *headers, struct err *err)
{
	return check_head(headers, CONNECT_STREAM_TYPE, "Connect-Content-Encoding", err);
}

cJSON *connect_read_framed(const struct headers *headers, const struct buf *body, struct err *err)
{
	if (!connect_check_stream(headers, err))
		return NULL;
	if (body->len < FRAME_HEAD || body->data[0] ||
	    load_be32(body->data + 1) != body->len - FRAME_HEAD) {
		err_set(err, ERR_INVALID, "the body must be one whole, plain frame");
		return NULL;
	}
	return parse_message(body->data + FRAME_HEAD, body->len - FRAME_HEAD, err);
}

bool connect_take_message(struct buf *in, size_t max_bytes, cJSON **message, struct err *err)
{
	*message = NULL;
	if (in->len < FRAME_HEAD)
		return true;

	size_t len = load_be32(in->data + 1);

	if (in->data[0])
		return err_set(err, ERR_INVALID, "a client's frame must have no flags");
	if (len > max_bytes)
		return err_set(err, ERR_INVALID, "a frame may hold %s at most",
			       format_size(max_bytes).text);
	if (in->len - FRAME_HEAD < len)
		return true;
	*message = parse_message(in->data + FRAME_HEAD, len, err);
	buf_consume(in, FRAME_HEAD + len);
	return *message != NULL;
}

size_t connect_begin_frame(struct buf *out)
{
	buf_add(out, (char[FRAME_HEAD]){ 0 }, FRAME_HEAD);
	return out->len - FRAME_HEAD;
}

void connect_finish_frame(struct buf *out, size_t begun)
{
	store_be32(out->data + begun + 1, (uint32_t)(out->len - begun - FRAME_HEAD));
}

void connect_add_message(struct buf *out, cJSON *message)
{
	size_t begun = connect_begin_frame(out);

	json_print(out, message);
	connect_finish_frame(out, begun);
	cJSON_Delete(message);
}

void connect_add_end(struct buf *out, const char *code, const char *message)
{
	cJSON *end = cJSON_CreateObject();
	size_t begun = out->len;

	if (code) {
		cJSON *error = json_add_object(end, "error");

		json_add_string(error, "code", code);
		json_add_string(error, "message", message);
	}
	connect_add_message(out, end);
	out->data[begun] = FLAG_END;
}

static bool read_timer(const struct headers *headers, const char *name, uint64_t *value,
		       struct err *err)
{
	const char *text = headers_get(headers, name);

	*value = 0;
	if (!headers_count(headers, name) || (text && parse_uint(text, 0, MAX_TIMER, value)))
		return true;
	return err_set(err, ERR_INVALID, "%s must be one whole number of ten digits at most", name);
}

bool connect_read_timers(const struct headers *headers, struct connect_timers *timers,
			 struct err *err)
{
	uint64_t timeout_ms, seconds;

	if (!read_timer(headers, "Connect-Timeout-Ms", &timeout_ms, err) ||
	    !read_timer(headers, "Keepalive-Ping-Interval", &seconds, err))
		return false;
	timers->timeout_ms = (int64_t)timeout_ms;
	timers->keepalive_ms = (int64_t)(seconds ? seconds : DEFAULT_KEEPALIVE_SECONDS) * 1000;
	return true;
}

bool connect_read_user(const struct headers *headers, char **user, struct err *err)
{
	const char *value = headers_get(headers, "Authorization");
	size_t scheme_len = strlen("Basic ");
	AUTO(buf_release) struct buf pair = { 0 };

	*user = NULL;
	if (!headers_count(headers, "Authorization"))
		return true;

	/* Another scheme is meant for a proxy in front, and names no user. */
	if (value && strncasecmp(value, "Basic ", scheme_len) != 0)
		return true;
	if (!value || !base64_decode(&pair, value + scheme_len, strlen(value) - scheme_len) ||
	    strlen(buf_str(&pair)) != pair.len || !utf8_valid(buf_str(&pair), pair.len))
		return err_set(
			err, ERR_FORBIDDEN,
			"Authorization must be Basic, with a user's name and a colon in base64");

	size_t len = strcspn(buf_str(&pair), ":");

	if (len)
		*user = xstrndup(pair.data, len);
	return true;
}

const char *connect_code(const struct err *err)
{
	const char *name = err_code_name(err);

	if (word_is_listed(name, "no_such_sandbox not_running guest_lost"))
		return "unavailable";
	if (err_code_named(name) == ERR_FORBIDDEN)
		return "unauthenticated";
	if (err_code_named(name) == ERR_INTERRUPTED)
		return "canceled";
	if (err_code_named(name) == ERR_DISK_FULL || err->kind == ERR_BUSY)
		return "resource_exhausted";
	if (err_code_named(name) == ERR_NAME_TAKEN || err->sys_errno == EEXIST)
		return "already_exists";
	if (err->kind == ERR_NOT_FOUND || err->sys_errno == ENOENT)
		return "not_found";
	if (err->kind == ERR_INVALID || err->kind == ERR_USAGE)
		return "invalid_argument";
	if (err->kind == ERR_CONFLICT)
		return "failed_precondition";
	if (err->sys_errno == EACCES || err->sys_errno == EPERM)
		return "permission_denied";
	return err->kind == ERR_TIMEOUT ? "deadline_exceeded" : "internal";
}

unsigned connect_status(const char *code)
{
	static const struct {
		const char *codes;
		unsigned status;
	} statuses[] = {
		{ "invalid_argument failed_precondition", 400 },
		{ "unauthenticated", 401 },
		{ "permission_denied", 403 },
		{ "not_found", 404 },
		{ "already_exists", 409 },
		{ "resource_exhausted", 429 },
		{ "canceled", 499 },
		{ "unimplemented", 501 },
		{ "unavailable",
		  502 }, /* Connect has 503, but E2B's SDKs know a lost sandbox by this */
		{ "deadline_exceeded", 504 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
		if (word_is_listed(code, statuses[i].codes))
			return statuses[i].status;
	return 500;
}
