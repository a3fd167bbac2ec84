/*
 * Strict JSON on top of cJSON. Build and read strings through this wrapper only: inside a tree a
 * NUL is held as the bytes C0 80, which valid UTF-8 never contains.
 */
#ifndef ESQ_UTIL_JSON_H
#define ESQ_UTIL_JSON_H

#include <cjson/cJSON.h>

#include "util/buf.h"
#include "util/err.h"
#include "util/strlist.h"

#define JSON_MAX_DEPTH 64
#define JSON_MAX_VALUES 1000000 /* each takes about 100 bytes, however short its text */
#define JSON_MAX_INT ((INT64_C(1) << 53) - 1)

DEFINE_AUTO(cJSON_Delete, cJSON *)

/*
 * Refuses bad UTF-8, bad escapes and numbers, lone surrogates, duplicate keys, trailing text and
 * more than the limits above, as ERR_INVALID with a line and column. The message never quotes the
 * input.
 */
cJSON *json_parse(const char *text, size_t len, struct err *err);

/* Parses a file that a person may have saved: see read_text_file. */
cJSON *json_read_file(const char *path, size_t max_bytes, struct err *err);

/* Writes the value indented, through write_file_atomic. */
bool json_write_file(const char *path, const cJSON *value, struct err *err);

/* Appends the value on one line, with no newline. */
void json_print(struct buf *out, const cJSON *value);

/* Appends the value indented, with a final newline. */
void json_print_indented(struct buf *out, const cJSON *value);

/* Readers accept NULL, so that they chain: json_string(json_get(object, "name")). */
cJSON *json_get(const cJSON *object, const char *key);

/* NULL unless the value is a string without a NUL. */
const char *json_string(const cJSON *value);

/* The same, as a copy that the caller frees. */
char *json_dup_string(const cJSON *value);

/* The string of that member, or "" if it is missing or no string. */
const char *text_of(const cJSON *object, const char *key);

/* The number of that member, or 0 if it is missing, negative or no whole number. */
int64_t number_of(const cJSON *object, const char *key);

/* Appends an array's strings. False if the value is anything else. */
bool json_strings(const cJSON *value, struct strlist *out);

/* Appends a string's bytes, NULs included. False if the value is no string. */
bool json_bytes(const cJSON *value, struct buf *out);

/* False unless the value is a whole number from min to max; 5.0 and 5e0 count. */
bool json_int(const cJSON *value, int64_t min, int64_t max, int64_t *out);

/* The first key of object that is not in the NULL-ended list, or NULL. */
const char *json_unknown_key(const cJSON *object, const char *const *known);

/*
 * Builders add to an object, or to an array if key is NULL, and return the new value. Invalid
 * UTF-8 becomes U+FFFD. A NULL text gives null.
 */
cJSON *json_add(cJSON *parent, const char *key, cJSON *value);
cJSON *json_add_string(cJSON *parent, const char *key, const char *text);
cJSON *json_add_bytes(cJSON *parent, const char *key, const void *data, size_t len);
cJSON *json_add_int(cJSON *parent, const char *key, int64_t number);
cJSON *json_add_bool(cJSON *parent, const char *key, bool value);
cJSON *json_add_null(cJSON *parent, const char *key);
cJSON *json_add_object(cJSON *parent, const char *key);
cJSON *json_add_array(cJSON *parent, const char *key);
cJSON *json_add_strings(cJSON *parent, const char *key, const char *const *texts);

/* A text of any bytes, such as a path: a string, or {"base64": ...} if it is not UTF-8. */
cJSON *json_from_any_text(const char *text);
cJSON *json_from_any_texts(const struct strlist *texts);

/* The reverse. The caller frees the text, which is NULL if the value is neither. */
char *json_to_any_text(const cJSON *value);
bool json_to_any_texts(const cJSON *array, struct strlist *texts);

#endif
