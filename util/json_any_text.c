/* Paths and the like, which may be any bytes, as a JSON string cannot. */
#include "util/json.h"
#include "util/text.h"

cJSON *json_from_any_text(const char *text)
{
	AUTO(buf_release) struct buf encoded = { 0 };

	if (utf8_valid(text, strlen(text)))
		return cJSON_CreateString(text);

	cJSON *object = cJSON_CreateObject();

	base64_encode(&encoded, text, strlen(text));
	json_add_string(object, "base64", encoded.data);
	return object;
}

char *json_to_any_text(const cJSON *value)
{
	const char *encoded = json_string(json_get(value, "base64"));
	AUTO(buf_release) struct buf text = { 0 };

	if (!encoded)
		return json_dup_string(value);
	return base64_decode(&text, encoded, strlen(encoded)) && strlen(buf_str(&text)) == text.len
		       ? xstrdup(buf_str(&text))
		       : NULL;
}

cJSON *json_from_any_texts(const struct strlist *texts)
{
	cJSON *array = cJSON_CreateArray();

	for (size_t i = 0; i < texts->count; i++)
		json_add(array, NULL, json_from_any_text(texts->items[i]));
	return array;
}

bool json_to_any_texts(const cJSON *array, struct strlist *texts)
{
	const cJSON *value;

	cJSON_ArrayForEach(value, array) {
		char *text = json_to_any_text(value);

		if (!text)
			return false;
		strlist_add_owned(texts, text);
	}
	return cJSON_IsArray(array);
}
