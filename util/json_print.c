/* cJSON's own printer cannot write a NUL, and drops digits of large whole numbers. */
#include "util/files.h"
#include "util/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "util/json_scan.h"
#include "util/text.h"

#define ONE_LINE (-1)

static void print_escape(struct buf *out, unsigned char c)
{
	static const char plain[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
	static const char hex[] = "0123456789abcdef";
	const char *known = c ? strchr(plain, c) : NULL;

	if (known)
		buf_add(out, (char[]){ '\\', escaped[known - plain] }, 2);
	else
		buf_add(out, (char[]){ '\\', 'u', '0', '0', hex[c >> 4], hex[c & 15] }, 6);
}

static void print_string(struct buf *out, const char *text)
{
	buf_add_byte(out, '"');
	for (;;) {
		const char *c = text;

		while ((unsigned char)*c >= ' ' && *c != '"' && *c != '\\' && *c != JSON_NUL[0])
			c++;
		buf_add(out, text, (size_t)(c - text));
		if (!*c)
			break;
		text = skip_prefix(c, JSON_NUL);
		print_escape(out, text ? '\0' : (unsigned char)*c);
		text = text ? text : c + 1;
	}
	buf_add_byte(out, '"');
}

static void print_number(struct buf *out, const cJSON *value)
{
	char text[32] = "null";
	int64_t whole;

	if (json_int(value, INT64_MIN, INT64_MAX, &whole)) {
		snprintf(text, sizeof(text), "%" PRId64, whole);
	} else if (isfinite(value->valuedouble)) {
		snprintf(text, sizeof(text), "%.15g", value->valuedouble);
		if (strtod(text, NULL) != value->valuedouble)
			snprintf(text, sizeof(text), "%.17g", value->valuedouble);
	}
	buf_add_str(out, text);
}

static void start_line(struct buf *out, int depth)
{
	if (depth != ONE_LINE)
		buf_printf(out, "\n%*s", 2 * depth, "");
}

static void print_value(struct buf *out, const cJSON *value, int depth);

static void print_members(struct buf *out, const cJSON *value, int depth)
{
	bool is_object = cJSON_IsObject(value);
	int inner = depth == ONE_LINE ? ONE_LINE : depth + 1;

	buf_add_byte(out, is_object ? '{' : '[');
	for (const cJSON *member = value->child; member; member = member->next) {
		start_line(out, inner);
		if (is_object) {
			print_string(out, member->string);
			buf_add_str(out, depth == ONE_LINE ? ":" : ": ");
		}
		print_value(out, member, inner);
		if (member->next)
			buf_add_byte(out, ',');
		else
			start_line(out, depth);
	}
	buf_add_byte(out, is_object ? '}' : ']');
}

static void print_value(struct buf *out, const cJSON *value, int depth)
{
	if (cJSON_IsString(value))
		print_string(out, value->valuestring);
	else if (cJSON_IsNumber(value))
		print_number(out, value);
	else if (cJSON_IsObject(value) || cJSON_IsArray(value))
		print_members(out, value, depth);
	else if (cJSON_IsRaw(value))
		buf_add_str(out, value->valuestring);
	else if (cJSON_IsBool(value))
		buf_add_str(out, cJSON_IsTrue(value) ? "true" : "false");
	else
		buf_add_str(out, "null");
}

void json_print(struct buf *out, const cJSON *value)
{
	print_value(out, value, ONE_LINE);
}

void json_print_indented(struct buf *out, const cJSON *value)
{
	print_value(out, value, 0);
	buf_add_byte(out, '\n');
}

bool json_write_file(const char *path, const cJSON *value, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print_indented(&text, value);
	return write_file_atomic(path, text.data, text.len, 0666, err);
}
