#include "serve/codex/rpc.h"

#include "serve/api/session.h"
#include "vm/guest/file_call.h"

static bool is_id(const cJSON *value)
{
	const char *text = json_string(value);
	int64_t number;

	return text ? character_count(text) <= CODEX_MAX_NAME
		    : json_int(value, -JSON_MAX_INT, JSON_MAX_INT, &number);
}

bool rpc_request_parse(struct rpc_request *request, const cJSON *message, struct err *err)
{
	const cJSON *id = json_get(message, "id");

	*request = (struct rpc_request){
		.id = is_id(id) ? id : NULL,
		.method = json_string(json_get(message, "method")),
		.params = params_get(&(struct params){ message }, "params"),
	};
	if (id && !request->id)
		return err_set(err, ERR_INVALID,
			       "id must be an integer or a string of at most %d characters",
			       CODEX_MAX_NAME);
	return request->method ||
	       err_set(err, ERR_INVALID, "a message must be an object with a method");
}

static cJSON *answer_to(const cJSON *id)
{
	cJSON *message = cJSON_CreateObject();

	json_add(message, "id", id ? cJSON_Duplicate(id, false) : cJSON_CreateNull());
	return message;
}

void rpc_reply(struct websocket *ws, const cJSON *id, cJSON *result)
{
	cJSON *message = answer_to(id);

	json_add(message, "result", result);
	message_send(ws, message);
}

void rpc_notify(struct websocket *ws, const char *method, cJSON *params)
{
	cJSON *message = cJSON_CreateObject();

	json_add_string(message, "method", method);
	json_add(message, "params", params);
	message_send(ws, message);
}

void rpc_refuse(struct websocket *ws, const cJSON *id, enum rpc_code code, const struct err *err)
{
	AUTO(free) char *text =
		xasprintf("%s%s%s", err->message, err->hint[0] ? "; " : "", err->hint);
	cJSON *message = answer_to(id);
	cJSON *error = json_add_object(message, "error");

	json_add_int(error, "code", code);
	json_add_string(error, "message", text);
	if (err->sys_errno)
		json_add_string(json_add_object(error, "data"), "code",
				guest_errno_name(err->sys_errno));
	message_send(ws, message);
}

void rpc_fail(struct websocket *ws, const cJSON *id, const struct err *err)
{
	int number = err->sys_errno;
	enum rpc_code code = number == GUEST_ENOENT ? RPC_NOT_FOUND : RPC_FAILED;

	if (number == GUEST_EINVAL || number == GUEST_EACCES || number == GUEST_EPERM)
		code = RPC_BAD_REQUEST;
	rpc_refuse(ws, id, code, err);
}
