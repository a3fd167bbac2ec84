#include "serve/api/params.h"

#include "serve/api/file_uri.h"
#include "util/text.h"

const cJSON *params_get(const struct params *params, const char *key)
{
	const cJSON *value = json_get(params->object, key);

	if (params->asked)
		strlist_add(params->asked, key);
	return cJSON_IsNull(value) ? NULL : value;
}

bool params_fault(struct params *params, const char *key, const char *format, ...)
{
	va_list args;

	if (params->failed)
		return false;
	va_start(args, format);
	AUTO(free) char *rule = xvasprintf(format, args);
	va_end(args);
	params->failed = true;
	return err_set(params->err, ERR_INVALID, "%s must %s", key, rule);
}

bool params_bool(struct params *params, const char *key, int fallback)
{
	const cJSON *value = params_get(params, key);

	if (!value && fallback != REQUIRED)
		return fallback;
	if (!cJSON_IsBool(value))
		params_fault(params, key, "be true or false");
	return cJSON_IsTrue(value);
}

int64_t params_int(struct params *params, const char *key, int64_t max, int64_t fallback)
{
	const cJSON *value = params_get(params, key);
	int64_t number = 0;

	if (!value && fallback != REQUIRED)
		return fallback;
	if (!json_int(value, 0, max, &number))
		params_fault(params, key, "be an integer from 0 to %lld", (long long)max);
	return number;
}

size_t character_count(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += !utf8_is_continuation(*text);
	return count;
}

const char *params_name(struct params *params, const char *key, size_t max)
{
	const char *name = json_string(params_get(params, key));

	if (name && *name && character_count(name) <= max)
		return name;
	params_fault(params, key, "be a string of 1 to %zu characters, with no NUL", max);
	return "";
}

void params_base64(struct params *params, const char *key, struct buf *out)
{
	const char *text = json_string(params_get(params, key));

	if (!text || !base64_decode(out, text, strlen(text)))
		params_fault(params, key, "be padded base64");
}

char *params_uri(struct params *params, const char *key)
{
	struct err why = { 0 };
	char *path = file_uri_decode(json_string(params_get(params, key)), &why);

	if (!path)
		params_fault(params, key, "be a file URI: %s", why.message);
	return path;
}

void params_check_rest(struct params *params)
{
	const char *unknown =
		params->asked && !params->failed
			? json_unknown_key(params->object, strlist_vector(params->asked))
			: NULL;

	if (unknown)
		params->failed =
			!err_set(params->err, ERR_INVALID, "unknown field '%.64s'", unknown);
}

void params_check_sandbox(struct params *params)
{
	const cJSON *sandbox = params_get(params, "sandbox");
	const char *type = json_string(json_get(json_get(sandbox, "permissions"), "type"));

	if (sandbox && (!type || !streq(type, "disabled")))
		params_fault(params, "sandbox",
			     "be disabled, since the VM is the sandbox: set Codex's sandbox_mode "
			     "to danger-full-access");
}

void json_add_base64(cJSON *object, const char *key, const void *data, size_t len)
{
	AUTO(buf_release) struct buf text = { 0 };

	/* As raw text, since there is nothing to escape and there may be megabytes of it. */
	buf_add_byte(&text, '"');
	base64_encode(&text, data, len);
	buf_add_byte(&text, '"');
	json_add(object, key, cJSON_CreateRaw(text.data));
}
