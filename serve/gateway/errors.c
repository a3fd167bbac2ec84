#include "serve/gateway/errors.h"

#include "serve/gateway/call.h"
#include "serve/gateway/envd/connect.h"
#include "util/text.h"

static const char *connect_code_for(unsigned status)
{
	static const struct {
		unsigned status;
		const char *code;
	} codes[] = {
		{ 400, "invalid_argument" },  { 401, "unauthenticated" },
		{ 403, "permission_denied" }, { 404, "not_found" },
		{ 409, "already_exists" },    { 413, "resource_exhausted" },
		{ 415, "invalid_argument" },  { 429, "resource_exhausted" },
		{ 501, "unimplemented" },     { 503, "unavailable" },
		{ 504, "deadline_exceeded" }, { 507, "resource_exhausted" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].status == status)
			return codes[i].code;
	return "internal";
}

void add_control_error(cJSON *object, unsigned status, const struct err *err)
{
	AUTO(free) char *text = call_error_text(err);

	json_add_int(object, "code", status);
	json_add_string(object, "message", text);
}

/* As every route of esq's own has it, with the hint in the text. */
static void add_own_error(cJSON *object, unsigned status, const struct err *err)
{
	AUTO(free) char *text = call_error_text(err);

	json_add_string(object, "error", text);
	json_add_string(object, "code", status == 401 ? "forbidden" : err_code_name(err));
}

static bool is_sandbox_gone(const struct err *err)
{
	return err->code == ERR_NO_SUCH_SANDBOX || err->code == ERR_NOT_RUNNING;
}

/* The error of a stream is its last frame, after the status 200. */
static void reply_connect_error(struct request *request, const struct err *err)
{
	unsigned chosen = request->reply.status >= 400 ? request->reply.status : 0;
	const char *code = chosen ? connect_code_for(chosen) : connect_code(err);
	AUTO(free) char *text = call_error_text(err);

	if (connect_check_stream(&request->headers, &(struct err){ 0 })) {
		AUTO(buf_release) struct buf end = { 0 };

		connect_add_end(&end, code, text);
		request->reply.status = 200;
		reply_bytes(request, CONNECT_STREAM_TYPE, end.data, end.len);
		return;
	}

	cJSON *body = cJSON_CreateObject();

	json_add_string(body, "code", code);
	json_add_string(body, "message", text);
	reply_status(request, chosen ? chosen : connect_status(code), body);
}

void gateway_reply_error(struct request *request, const struct err *err)
{
	const struct call *call = call_of(request);
	uint16_t port = call ? call->port : 0;
	unsigned status = port && is_sandbox_gone(err) ? 502 : call_error_status(request, err);

	request->reply.stream = NULL;
	buf_truncate(&request->reply.body, 0);
	if (port == ENVD_PORT && status != 502 && strchr(request->path, '.')) {
		reply_connect_error(request, err);
		return;
	}

	cJSON *body = cJSON_CreateObject();
	struct err gone = *err;

	err_sandbox_gone(&gone, ", or is paused");
	if (!port && (skip_prefix(request->path, "/esq/") || skip_prefix(request->path, "/page/")))
		add_own_error(body, status, err);
	else
		add_control_error(body, status, port && is_sandbox_gone(err) ? &gone : err);
	reply_status(request, status, body);
}
