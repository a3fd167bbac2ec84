#include "serve/http/request.h"

#include <openssl/sha.h>
#include <strings.h>

#include "sandbox/errors.h"
#include "serve/http/connections.h"
#include "util/lazy.h"
#include "util/text.h"

bool request_refuse(struct request *request, unsigned status, struct err *err, const char *format,
		    ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *message = xvasprintf(format, args);
	va_end(args);
	request->reply.status = status;
	return err_set(err, ERR_INVALID, "%s", message);
}

bool request_let_in(struct request *request, struct err *err)
{
	if (connection_begin(request->connection, request->is_visitor, err))
		return true;
	request->reply.status = 503;
	reply_header(request, "Connection", "close");
	return false;
}

bool request_is_trusted(const struct request *request)
{
	return request->on_unix_socket ||
	       access_has_page_key(&request->headers, request->site->tokens);
}

static bool is_json_type(const char *type)
{
	static const char json[] = "application/json";

	if (!type || strncasecmp(type, json, strlen(json)) != 0)
		return false;
	type += strlen(json);
	type += strspn(type, " \t");
	return !*type || *type == ';';
}

static bool is_unencoded(const struct headers *headers)
{
	const char *coding = headers_get(headers, "Content-Encoding");

	return coding ? strcasecmp(coding, "identity") == 0
		      : headers_count(headers, "Content-Encoding") == 0;
}

static const struct buf *request_json_text(struct request *request, struct err *err)
{
	if (!is_json_type(headers_get(&request->headers, "Content-Type")))
		request_refuse(request, 415, err, "send Content-Type: application/json");
	else if (!is_unencoded(&request->headers))
		request_refuse(request, 415, err, "send the body with no Content-Encoding");
	else if (request->body_too_large)
		request_refuse(request, 413, err, "the body is too large");
	else
		return &request->body;
	return NULL;
}

cJSON *request_json(struct request *request, struct err *err)
{
	const struct buf *text = request_json_text(request, err);
	AUTO(cJSON_Delete) cJSON *value = text ? json_parse(buf_str(text), text->len, err) : NULL;

	if (value && !cJSON_IsObject(value)) {
		err_set(err, ERR_INVALID, "the body must be a JSON object");
		return NULL;
	}
	return take_ptr(&value);
}

cJSON *request_fields(struct request *request, const char *const *known, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_json(request, err);
	const char *unknown = body ? json_unknown_key(body, known) : NULL;

	if (!unknown)
		return take_ptr(&body);
	err_set(err, ERR_INVALID, "unknown field '%.64s'", unknown);
	return NULL;
}

void reply_header(struct request *request, const char *name, const char *value)
{
	strlist_add_all(&request->reply.headers, STRINGS(name, value));
}

bool reply_bytes(struct request *request, const char *content_type, const void *data, size_t len)
{
	reply_header(request, "Content-Type", content_type);
	buf_add(&request->reply.body, data, len);
	return true;
}

bool reply_stream(struct request *request, const char *content_type, int64_t length,
		  stream_fn *stream)
{
	if (content_type)
		reply_header(request, "Content-Type", content_type);
	request->reply.stream = stream;
	request->reply.stream_length = length;
	return true;
}

bool reply_json(struct request *request, cJSON *value)
{
	reply_header(request, "Content-Type", "application/json; charset=utf-8");
	if (cJSON_IsObject(value))
		reports_to_json(value, &request->reports);
	json_print(&request->reply.body, value);
	buf_add_byte(&request->reply.body, '\n');
	cJSON_Delete(value);
	return true;
}

void reply_error(struct request *request, const struct err *err)
{
	if (request->site->reply_error) {
		request->site->reply_error(request, err);
		return;
	}

	cJSON *body = cJSON_CreateObject();

	if (!request->reply.status)
		request->reply.status = status_for_error(err->kind);
	error_to_json(body, err);
	reply_json(request, body);
}

static void add_accept_header(struct request *request, const char *key)
{
	AUTO(free) char *salted = xasprintf("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
	AUTO(buf_release) struct buf accept = { 0 };
	unsigned char digest[SHA_DIGEST_LENGTH];

	SHA1((const unsigned char *)salted, strlen(salted), digest);
	base64_encode(&accept, digest, sizeof(digest));
	reply_header(request, "Sec-WebSocket-Accept", accept.data);
}

bool reply_websocket(struct request *request, session_fn *session, size_t max_message,
		     struct err *err)
{
	const struct headers *headers = &request->headers;
	const char *version = headers_get(headers, "Sec-WebSocket-Version");
	const char *key = headers_get(headers, "Sec-WebSocket-Key");
	AUTO(buf_release) struct buf nonce = { 0 };

	if (!headers_list(headers, "Upgrade", "websocket") ||
	    !headers_list(headers, "Connection", "upgrade"))
		return err_set(err, ERR_INVALID, "%s takes only WebSocket clients", request->path);
	if (!version || !streq(version, "13")) {
		reply_header(request, "Sec-WebSocket-Version", "13");
		return err_set(err, ERR_INVALID, "Sec-WebSocket-Version must be 13");
	}
	if (!key || !base64_decode(&nonce, key, strlen(key)) || nonce.len != 16)
		return err_set(err, ERR_INVALID, "Sec-WebSocket-Key must be 16 bytes in base64");
	if (!lazy_load(LAZY_CRYPTO, err))
		return false;
	reply_header(request, "Upgrade", "websocket");
	add_accept_header(request, key);
	if (headers_list(headers, "Sec-WebSocket-Protocol", TERMINAL_SUBPROTOCOL))
		reply_header(request, "Sec-WebSocket-Protocol", TERMINAL_SUBPROTOCOL);
	request->reply.status = 101;
	request->reply.session = session;
	request->reply.max_message = max_message;
	return true;
}
