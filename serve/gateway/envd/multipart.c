#include "serve/gateway/envd/multipart.h"

#include <strings.h>

#include "mux/frame.h"
#include "util/text.h"

#define BLANKS " \t"
#define MAX_BOUNDARY 200

bool header_value_is(const char *header, const char *value)
{
	size_t len = strlen(value);

	return header && strncasecmp(header, value, len) == 0 && strchr(";" BLANKS, header[len]);
}

/*
 * Returns what follows the closing quote, or NULL. Browsers and the SDKs write a quote and the ends
 * of lines with %, and other clients write a quote or a backslash after a backslash.
 */
static const char *read_quoted(const char *at, struct buf *value)
{
	for (; *at != '"'; at++) {
		if (!*at)
			return NULL;
		if (skip_prefix(at, "%22") || skip_prefix(at, "%0A") || skip_prefix(at, "%0D")) {
			at += 2;
			buf_add_byte(value, *at == '2' ? '"' : *at == 'A' ? '\n' : '\r');
			continue;
		}
		at += at[0] == '\\' && (at[1] == '\\' || at[1] == '"');
		buf_add_byte(value, (unsigned char)*at);
	}
	return at + 1;
}

/* The caller frees it. NULL if it is missing or malformed. */
static char *find_parameter(const char *header, const char *name)
{
	for (const char *at = header; at && (at = strchr(at, ';'));) {
		AUTO(buf_release) struct buf value = { 0 };
		const char *key = at + 1 + strspn(at + 1, BLANKS);
		size_t len = strcspn(key, "=;");

		at = key + len;
		if (*at != '=')
			continue;
		if (*++at == '"')
			at = read_quoted(at + 1, &value);
		else
			buf_add(&value, at, strcspn(at, ";" BLANKS));
		if (at && len == strlen(name) && strncasecmp(key, name, len) == 0)
			return xstrdup(buf_str(&value));
	}
	return NULL;
}

bool multipart_begin(struct multipart *reader, const char *content_type, struct err *err)
{
	AUTO(free) char *boundary = find_parameter(content_type, "boundary");

	if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY)
		return err_set(err, ERR_INVALID,
			       "Content-Type must name a boundary of 1 to %d bytes", MAX_BOUNDARY);
	buf_printf(&reader->delimiter, "\r\n--%s", boundary);

	/* The first delimiter needs no line before it. */
	buf_add_str(&reader->held, "\r\n");
	return true;
}

/* lines starts with the end of the delimiter's own. */
static bool begin_part(struct multipart *reader, char *lines, struct err *err)
{
	AUTO(free) char *name = NULL;
	AUTO(free) char *filename = NULL;
	char *rest;

	for (char *line = strtok_r(lines, "\r\n", &rest); line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		char *colon = strchr(line, ':');

		if (!colon)
			return err_set(err, ERR_INVALID, "a part of the form has a bad header");
		*colon = '\0';

		const char *value = colon + 1 + strspn(colon + 1, BLANKS);

		if (strcasecmp(line, "Content-Transfer-Encoding") == 0 &&
		    !header_value_is(value, "binary") && !header_value_is(value, "8bit") &&
		    !header_value_is(value, "7bit"))
			return err_set(err, ERR_INVALID,
				       "send the form's parts with no Content-Transfer-Encoding");
		if (strcasecmp(line, "Content-Disposition") == 0 && !name && !filename) {
			name = find_parameter(value, "name");
			filename = find_parameter(value, "filename");
		}
	}
	if (!name)
		return err_set(err, ERR_INVALID, "a part of the form has no name");
	return reader->on_part(reader->context, name, filename, err);
}

/* Reads from just after a delimiter. */
static enum parse read_head(struct multipart *reader, struct err *err)
{
	struct buf *held = &reader->held;
	char *lines = held->data + strspn(held->data, BLANKS);
	char *end = memmem(held->data, MIN(held->len, MULTIPART_MAX_HEAD), "\r\n\r\n", 4);

	if (skip_prefix(held->data, "--")) {
		reader->place = IN_EPILOGUE;
		return PARSE_OK;
	}
	if (!end && held->len < MULTIPART_MAX_HEAD)
		return PARSE_MORE;
	if (!end || !skip_prefix(lines, "\r\n") || memchr(lines, '\0', (size_t)(end - lines))) {
		err_set(err, ERR_INVALID, "a part of the form has no valid head within %zu KiB",
			MULTIPART_MAX_HEAD / KIB);
		return PARSE_BAD;
	}
	*end = '\0';
	if (!begin_part(reader, lines, err))
		return PARSE_BAD;
	buf_consume(held, (size_t)(end + 4 - held->data));
	reader->place = IN_CONTENT;
	return PARSE_OK;
}

/* Holds back what may be the start of a delimiter. */
static enum parse read_content(struct multipart *reader, struct err *err)
{
	struct buf *held = &reader->held;
	const struct buf *delimiter = &reader->delimiter;
	const char *end = memmem(held->data, held->len, delimiter->data, delimiter->len);
	size_t len = end ? (size_t)(end - held->data) : held->len - MIN(held->len, delimiter->len);

	if (len && reader->place == IN_CONTENT &&
	    !reader->on_data(reader->context, held->data, len, err))
		return PARSE_BAD;
	buf_consume(held, len + (end ? delimiter->len : 0));
	if (!end)
		return PARSE_MORE;
	reader->place = IN_HEAD;
	return PARSE_OK;
}

bool multipart_feed(struct multipart *reader, const char *data, size_t len, struct err *err)
{
	enum parse parsed = PARSE_OK;

	if (reader->place != IN_EPILOGUE)
		buf_add(&reader->held, data, len);
	while (parsed == PARSE_OK && reader->place != IN_EPILOGUE)
		parsed = (reader->place == IN_HEAD ? read_head : read_content)(reader, err);
	return parsed != PARSE_BAD;
}

bool multipart_finish(const struct multipart *reader, struct err *err)
{
	return reader->place == IN_EPILOGUE ||
	       err_set(err, ERR_INVALID, "the form ends before its last boundary");
}

void multipart_release(struct multipart *reader)
{
	buf_release(&reader->delimiter);
	buf_release(&reader->held);
}
