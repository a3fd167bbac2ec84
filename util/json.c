#include "util/json.h"

#include <inttypes.h>

#include "util/files.h"
#include "util/json_scan.h"
#include "util/text.h"

struct numbered_key {
	const char *text;
	size_t number;
};

static int compare_keys(const void *left, const void *right)
{
	const struct numbered_key *a = left, *b = right;
	int order = strcmp(a->text, b->text);

	return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* Counts keys in the order written. Returns the number of one that repeats another, or 0. */
static size_t find_duplicate_key(const cJSON *value, size_t *keys_seen)
{
	size_t count = cJSON_IsObject(value) ? (size_t)cJSON_GetArraySize(value) : 0;
	AUTO(free) struct numbered_key *keys = count ? xcalloc(count, sizeof(*keys)) : NULL;
	size_t filled = 0;

	for (const cJSON *member = value->child; member; member = member->next) {
		if (filled < count)
			keys[filled++] = (struct numbered_key){ member->string, ++*keys_seen };

		size_t found = find_duplicate_key(member, keys_seen);

		if (found)
			return found;
	}
	if (count > 1)
		qsort(keys, count, sizeof(*keys), compare_keys);
	for (size_t i = 1; i < count; i++)
		if (streq(keys[i - 1].text, keys[i].text))
			return keys[i].number;
	return 0;
}

cJSON *json_parse(const char *text, size_t len, struct err *err)
{
	AUTO(buf_release) struct buf rewritten = { 0 };

	if (!json_scan(text, len, &rewritten, err))
		return NULL;

	AUTO(cJSON_Delete) cJSON *value =
		rewritten.len ? cJSON_ParseWithLength(rewritten.data, rewritten.len)
			      : cJSON_ParseWithLength(text, len);

	if (!value) {
		err_sys(err, ENOMEM, "cannot parse JSON");
		return NULL;
	}

	size_t keys_seen = 0;
	size_t duplicate = find_duplicate_key(value, &keys_seen);

	if (duplicate) {
		json_blame_duplicate_key(text, len, duplicate, err);
		return NULL;
	}
	return take_ptr(&value);
}

cJSON *json_read_file(const char *path, size_t max_bytes, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	if (!read_text_file(path, max_bytes, &text, err))
		return NULL;

	cJSON *value = json_parse(buf_str(&text), text.len, err);

	if (!value)
		err_wrap(err, "cannot read %s", path);
	return value;
}

cJSON *json_get(const cJSON *object, const char *key)
{
	return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_string(const cJSON *value)
{
	const char *text = cJSON_GetStringValue(value);

	return text && !strchr(text, JSON_NUL[0]) ? text : NULL;
}

char *json_dup_string(const cJSON *value)
{
	const char *text = json_string(value);

	return text ? xstrdup(text) : NULL;
}

const char *text_of(const cJSON *object, const char *key)
{
	const char *text = json_string(json_get(object, key));

	return text ? text : "";
}

int64_t number_of(const cJSON *object, const char *key)
{
	int64_t number = 0;

	json_int(json_get(object, key), 0, JSON_MAX_INT, &number);
	return number;
}

bool json_strings(const cJSON *value, struct strlist *out)
{
	const cJSON *item;

	if (!cJSON_IsArray(value))
		return false;
	cJSON_ArrayForEach(item, value) {
		if (!json_string(item))
			return false;
		strlist_add(out, json_string(item));
	}
	return true;
}

bool json_bytes(const cJSON *value, struct buf *out)
{
	const char *text = cJSON_GetStringValue(value);

	if (!text)
		return false;
	for (const char *nul; (nul = strchr(text, JSON_NUL[0])); text = nul + strlen(JSON_NUL)) {
		buf_add(out, text, (size_t)(nul - text));
		buf_add_byte(out, '\0');
	}
	buf_add_str(out, text);
	return true;
}

bool json_int(const cJSON *value, int64_t min, int64_t max, int64_t *out)
{
	if (!cJSON_IsNumber(value))
		return false;

	double number = value->valuedouble;

	if (!(number >= (double)MAX(min, -JSON_MAX_INT) &&
	      number <= (double)MIN(max, JSON_MAX_INT)) ||
	    (double)(int64_t)number != number)
		return false;
	*out = (int64_t)number;
	return true;
}

const char *json_unknown_key(const cJSON *object, const char *const *known)
{
	if (!cJSON_IsObject(object))
		return NULL;
	for (const cJSON *member = object->child; member; member = member->next) {
		const char *const *key = known;

		while (*key && !streq(*key, member->string))
			key++;
		if (!*key)
			return member->string;
	}
	return NULL;
}

/* The bytes as a tree holds them. The caller frees the result. */
static char *to_tree_text(const char *data, size_t len)
{
	struct buf text = { 0 };

	buf_reserve(&text, len);
	for (const char *nul; len && (nul = memchr(data, '\0', len)); data = nul + 1) {
		utf8_add_lossy(&text, data, (size_t)(nul - data));
		buf_add_str(&text, JSON_NUL);
		len -= (size_t)(nul - data) + 1;
	}
	utf8_add_lossy(&text, data, len);
	return buf_detach(&text);
}

cJSON *json_add(cJSON *parent, const char *key, cJSON *value)
{
	AUTO(free) char *valid_key = key ? to_tree_text(key, strlen(key)) : NULL;

	/* These fail only when memory runs out. */
	if (!(key ? cJSON_AddItemToObject(parent, valid_key, value)
		  : cJSON_AddItemToArray(parent, value)))
		abort();
	return value;
}

/* Takes text over, where cJSON's own constructors would copy it. */
static cJSON *add_text(cJSON *parent, const char *key, int type, char *text)
{
	cJSON *value = json_add_null(parent, key);

	value->type = type;
	value->valuestring = text;
	return value;
}

cJSON *json_add_string(cJSON *parent, const char *key, const char *text)
{
	return text ? json_add_bytes(parent, key, text, strlen(text)) : json_add_null(parent, key);
}

cJSON *json_add_bytes(cJSON *parent, const char *key, const void *data, size_t len)
{
	return add_text(parent, key, cJSON_String, to_tree_text(data, len));
}

cJSON *json_add_int(cJSON *parent, const char *key, int64_t number)
{
	if (number < -JSON_MAX_INT || number > JSON_MAX_INT)
		return add_text(parent, key, cJSON_Raw, xasprintf("%" PRId64, number));
	return json_add(parent, key, cJSON_CreateNumber((double)number));
}

cJSON *json_add_bool(cJSON *parent, const char *key, bool value)
{
	return json_add(parent, key, cJSON_CreateBool(value));
}

cJSON *json_add_null(cJSON *parent, const char *key)
{
	return json_add(parent, key, cJSON_CreateNull());
}

cJSON *json_add_object(cJSON *parent, const char *key)
{
	return json_add(parent, key, cJSON_CreateObject());
}

cJSON *json_add_array(cJSON *parent, const char *key)
{
	return json_add(parent, key, cJSON_CreateArray());
}

cJSON *json_add_strings(cJSON *parent, const char *key, const char *const *texts)
{
	cJSON *array = json_add_array(parent, key);

	for (; texts && *texts; texts++)
		json_add_string(array, NULL, *texts);
	return array;
}
