#include "serve/gateway/call.h"

#include <time.h>

#include "sandbox/errors.h"
#include "serve/gateway/backend.h"
#include "util/files.h"
#include "util/text.h"

bool call_find_sandbox(struct request *request, const char *id, struct err *err)
{
	struct call *call = call_of(request);

	record_release(&call->record);
	client_free(call->client);
	call->client = gateway.backend->find(&call->record, id, err);
	if (!call->record.key || streq(call->record.key, call->key))
		return call->client;
	return err_set(err, ERR_NO_SUCH_SANDBOX, "the sandbox '%.64s' was not found", id);
}

bool err_sandbox_gone(struct err *err, const char *otherwise)
{
	if (streq(err->hint, LOST_HINT))
		return err_wrap(err, "The sandbox was not found");
	return err_set(err, ERR_NO_SUCH_SANDBOX, "The sandbox was not found%s", otherwise);
}

bool refuse_feature(struct request *request, const char *feature, struct err *err)
{
	return request_refuse(request, 501, err, "esq does not support %s", feature);
}

cJSON *call_fields(struct request *request, const char *const *known, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request->body.len || request->body_too_large
						 ? request_json(request, err)
						 : cJSON_CreateObject();

	for (cJSON *field = body ? body->child : NULL, *next; field; field = next) {
		next = field->next;
		if (cJSON_IsNull(field))
			cJSON_Delete(cJSON_DetachItemViaPointer(body, field));
	}

	const char *unknown = body && known ? json_unknown_key(body, known) : NULL;

	if (!unknown)
		return take_ptr(&body);
	request_refuse(request, 501, err, "esq does not support '%.64s' in this call", unknown);
	return NULL;
}

bool field_int(const cJSON *object, const char *key, int64_t min, int64_t max, int64_t *value,
	       struct err *err)
{
	const cJSON *field = json_get(object, key);

	return !field || json_int(field, min, max, value) ||
	       err_set(err, ERR_INVALID, "%s must be a whole number from %lld to %lld", key,
		       (long long)min, (long long)max);
}

bool field_bool(const cJSON *object, const char *key, bool *value, struct err *err)
{
	const cJSON *field = json_get(object, key);

	if (field && !cJSON_IsBool(field))
		return err_set(err, ERR_INVALID, "%s must be true or false", key);
	if (field)
		*value = cJSON_IsTrue(field);
	return true;
}

bool field_string(const cJSON *object, const char *key, const char **value, struct err *err)
{
	const cJSON *field = json_get(object, key);

	if (field && !json_string(field))
		return err_set(err, ERR_INVALID, "%s must be a string", key);
	if (field)
		*value = json_string(field);
	return true;
}

bool query_int(const struct request *request, const char *name, int64_t min, int64_t max,
	       int64_t *value, struct err *err)
{
	const char *given = strlist_get_env(&request->query, name);
	uint64_t number;

	if (given && !parse_uint(given, (uint64_t)min, (uint64_t)max, &number))
		return err_set(err, ERR_INVALID, "%s must be a whole number from %lld to %lld",
			       name, (long long)min, (long long)max);
	if (given)
		*value = (int64_t)number;
	return true;
}

void pick_fields(cJSON *to, const cJSON *from, const char *const *keys)
{
	for (; *keys; keys++)
		if (json_get(from, *keys))
			json_add(to, *keys, cJSON_Duplicate(json_get(from, *keys), true));
}

bool field_env(const cJSON *object, const char *key, struct strlist *env, struct err *err)
{
	const cJSON *variables = json_get(object, key), *variable;

	if (variables && !cJSON_IsObject(variables))
		return err_set(err, ERR_INVALID, "%s must be an object of strings", key);
	if (cJSON_GetArraySize(variables) > CALL_VARIABLES_MAX)
		return err_set(err, ERR_INVALID, "%s may have %d variables at most", key,
			       CALL_VARIABLES_MAX);
	cJSON_ArrayForEach(variable, variables) {
		const char *name = variable->string;

		if (!json_string(variable) || !*name || strchr(name, '=') ||
		    !utf8_valid(name, strlen(name)))
			return err_set(err, ERR_INVALID,
				       "in %s, '%.64s' must be a name with no = and its value a "
				       "string, both without NUL",
				       key, name);

		AUTO(free) char *assignment = xasprintf("%s=%s", name, json_string(variable));

		strlist_put_env(env, assignment);
	}
	return true;
}

bool reply_status(struct request *request, unsigned status, cJSON *value)
{
	request->reply.status = status;

	/* Notes and warnings are for the operator's log: they may name the host's files. */
	if (value) {
		AUTO(buf_release) struct buf text = { 0 };

		json_print(&text, value);
		cJSON_Delete(value);
		reply_bytes(request, "application/json", text.data, text.len);
	}
	return true;
}

void json_add_time(cJSON *object, const char *key, int64_t unix_milliseconds)
{
	AUTO(free) char *text = xasprintf("%.19s.%03dZ", format_time(unix_milliseconds / 1000).text,
					  (int)(unix_milliseconds % 1000));

	json_add_string(object, key, text);
}

unsigned call_error_status(const struct request *request, const struct err *err)
{
	if (request->reply.status >= 400)
		return request->reply.status;
	return err->code == ERR_DISK_FULL ? 507 : status_for_error(err->kind);
}

static bool names_host_folder(const char *text)
{
	for (size_t i = 0; i < gateway.host_folders.count; i++)
		if (strstr(text, gateway.host_folders.items[i]))
			return true;
	return false;
}

char *call_error_text(const struct err *err)
{
	AUTO(free) char *text =
		xasprintf("%s%s%s", err->message, *err->hint ? "; " : "", err->hint);

	if (!names_host_folder(text))
		return take_ptr(&text);
	report_warning("%s", text);
	return xasprintf("the host failed%s%s; the gateway's log has the cause",
			 err->sys_errno ? ": " : "",
			 err->sys_errno ? strerror(err->sys_errno) : "");
}
