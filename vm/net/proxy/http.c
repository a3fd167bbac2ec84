#include "vm/net/proxy/http.h"

#include <ctype.h>
#include <strings.h>

#include "util/strlist.h"
#include "util/text.h"

#define BLANKS " \t"
#define CHUNK_LINE_LIMIT 1024
#define CHUNK_DIGIT_LIMIT 15

void http_head_release(struct http_head *head)
{
	free(head->text);
	*head = (struct http_head){ 0 };
}

/* A bare LF ends the head too, so that it is refused at once instead of being waited on. */
size_t http_head_size(const char *data, size_t len, size_t searched)
{
	for (size_t at = MAX(searched, 1); at < len; at++)
		if (data[at] == '\n' && (data[at - 1] != '\r' || (at >= 2 && data[at - 2] == '\n')))
			return at + 1;
	return 0;
}

bool http_is_token(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!(isascii(*at) && isalnum(*at)) && !strchr("!#$%&'*+-.^_`|~", *at))
			return false;
	return *text != '\0';
}

bool http_name_in(const char *name, const char *const *names)
{
	while (*names && strcasecmp(name, *names) != 0)
		names++;
	return *names != NULL;
}

static bool has_control(const char *text)
{
	while (*text && (unsigned char)*text >= ' ' && *text != 0x7f)
		text++;
	return *text != '\0';
}

/* Ends the line at *cursor and moves past it. NULL unless it ends with the only CR and LF in it. */
static char *take_line(char **cursor)
{
	char *line = *cursor;
	char *end = line + strcspn(line, "\r\n");

	if (end[0] != '\r' || end[1] != '\n')
		return NULL;
	*end = '\0';
	*cursor = end + 2;
	return line;
}

static char *trim(char *text)
{
	text += strspn(text, BLANKS);
	for (size_t len = strlen(text); len && strchr(BLANKS, text[len - 1]); len--)
		text[len - 1] = '\0';
	return text;
}

/* Copies the head, reads its fields and gives its first line. */
static enum failure split_head(const char *data, size_t len, struct http_head *head, char **first)
{
	if (len > HTTP_HEAD_LIMIT)
		return FAILURE_HEAD_SIZE;
	if (memchr(data, '\0', len))
		return FAILURE_INVALID_HTTP;

	char *cursor = head->text = xstrndup(data, len);
	char *line = *first = take_line(&cursor);

	while (line && (line = take_line(&cursor)) && *line) {
		char *name = strsep(&line, ":");

		if (!line || !http_is_token(name))
			return FAILURE_INVALID_HTTP;
		if (head->field_count == HTTP_FIELD_LIMIT)
			return FAILURE_HEAD_SIZE;
		head->fields[head->field_count++] = (struct http_field){ name, trim(line) };
	}
	return line && !*cursor ? FAILURE_NONE : FAILURE_INVALID_HTTP;
}

static enum failure read_version(const char *version, struct http_head *head)
{
	head->is_http_1_0 = streq(version, "HTTP/1.0");
	if (head->is_http_1_0 || streq(version, "HTTP/1.1"))
		return FAILURE_NONE;
	return skip_prefix(version, "HTTP/") ? FAILURE_HTTP_VERSION : FAILURE_INVALID_HTTP;
}

enum failure http_parse_request(const char *data, size_t len, struct http_head *out)
{
	char *line;
	enum failure failure = split_head(data, len, out, &line);

	if (failure)
		return failure;

	const char *method = strsep(&line, " ");
	const char *target = strsep(&line, " ");

	if (!line || !http_is_token(method) || !*target || has_control(target))
		return FAILURE_INVALID_HTTP;
	out->method = method;
	out->target = target;
	return read_version(line, out);
}

enum failure http_parse_response(const char *data, size_t len, struct http_head *out)
{
	char *line;
	enum failure failure = split_head(data, len, out, &line);

	if (failure)
		return failure == FAILURE_HEAD_SIZE ? FAILURE_UPSTREAM_HEAD_SIZE : FAILURE_UPSTREAM;

	const char *version = strsep(&line, " ");
	const char *digits = strsep(&line, " ");
	uint64_t status;

	if (read_version(version, out) || !digits || !parse_uint(digits, 100, 999, &status))
		return FAILURE_UPSTREAM;
	out->status = (int)status;
	out->phrase = line && !has_control(line) ? line : "";
	return FAILURE_NONE;
}

const char *http_field(const struct http_head *head, const char *name)
{
	for (size_t i = 0; i < head->field_count; i++)
		if (strcasecmp(head->fields[i].name, name) == 0)
			return head->fields[i].value;
	return NULL;
}

size_t http_field_count(const struct http_head *head, const char *name)
{
	size_t count = 0;

	for (size_t i = 0; i < head->field_count; i++)
		count += strcasecmp(head->fields[i].name, name) == 0;
	return count;
}

static bool list_has(const char *list, const char *token)
{
	size_t token_len = strlen(token);

	while (*(list += strspn(list, "," BLANKS))) {
		size_t len = strcspn(list, "," BLANKS);

		if (len == token_len && strncasecmp(list, token, len) == 0)
			return true;
		list += len;
	}
	return false;
}

bool http_lists(const struct http_head *head, const char *name, const char *token)
{
	for (size_t i = 0; i < head->field_count; i++)
		if (strcasecmp(head->fields[i].name, name) == 0 &&
		    list_has(head->fields[i].value, token))
			return true;
	return false;
}

bool http_is_hop_field(const struct http_head *head, const char *name)
{
	return http_name_in(name, STRINGS("connection", "keep-alive", "proxy-authenticate",
					  "proxy-authorization", "proxy-connection", "te",
					  "trailer", "transfer-encoding", "upgrade")) ||
	       http_lists(head, "connection", name);
}

static enum failure check_fields(const struct http_head *head)
{
	for (size_t i = 0; i < head->field_count; i++) {
		const struct http_field *field = &head->fields[i];

		if (has_control(field->value))
			return FAILURE_DENIED;
		if (http_field(head, field->name) == field->value)
			continue;
		if (http_name_in(field->name,
				 STRINGS("host", "content-length", "transfer-encoding")))
			return FAILURE_INVALID_HTTP;

		/* Only a list may be repeated, and of these lists the proxy judges just one value.
		 */
		if (http_name_in(field->name,
				 STRINGS("authorization", "content-range", "content-type",
					 "if-range", "range", "expect", "upgrade")))
			return FAILURE_DENIED;
	}
	return FAILURE_NONE;
}

enum failure http_read_framing(const struct http_head *head, struct http_body *body)
{
	const char *length = http_field(head, "content-length");
	const char *coding = http_field(head, "transfer-encoding");

	*body = (struct http_body){ 0 };
	if (coding && (length || head->is_http_1_0 || strcasecmp(coding, "chunked") != 0))
		return FAILURE_INVALID_REQUEST;
	if (length && !parse_uint(length, 0, INT64_MAX, &body->left))
		return FAILURE_INVALID_REQUEST;
	body->state = coding ? BODY_CHUNK_SIZE : body->left ? BODY_SIZED : BODY_ENDED;
	return FAILURE_NONE;
}

enum failure http_check_request(const struct http_head *head, struct http_body *body)
{
	const char *expectation = http_field(head, "expect");
	enum failure failure = check_fields(head);

	if (failure || (failure = http_read_framing(head, body)))
		return failure;
	if (!http_field(head, "host") && !head->is_http_1_0)
		return FAILURE_INVALID_REQUEST;
	if (http_lists(head, "connection", "host") ||
	    http_lists(head, "connection", "content-length") ||
	    http_lists(head, "connection", "transfer-encoding"))
		return FAILURE_CONNECTION_HEADER;
	if (http_field(head, "trailer"))
		return FAILURE_TRAILERS;
	if (expectation && strcasecmp(expectation, "100-continue") != 0)
		return FAILURE_EXPECTATION;
	return FAILURE_NONE;
}

static enum failure read_chunk_size(struct http_body *body, const char *line)
{
	size_t digits = strspn(line, "0123456789abcdefABCDEF");

	if (!digits || digits > CHUNK_DIGIT_LIMIT || (line[digits] && line[digits] != ';'))
		return FAILURE_INVALID_BODY;
	body->left = strtoull(line, NULL, 16);
	body->state = body->left ? BODY_CHUNK_DATA : BODY_TRAILER;
	return FAILURE_NONE;
}

/* Takes one line of chunked framing, of len bytes up to its LF. */
static enum failure read_framing_line(struct http_body *body, const char *data, size_t len)
{
	char line[CHUNK_LINE_LIMIT];

	if (!len || data[--len] != '\r')
		return FAILURE_INVALID_BODY;
	memcpy(line, data, len);
	line[len] = '\0';
	if (strlen(line) != len || has_control(line))
		return FAILURE_INVALID_BODY;
	if (body->state == BODY_CHUNK_SIZE)
		return read_chunk_size(body, line);
	if (len)
		return body->state == BODY_TRAILER ? FAILURE_TRAILERS : FAILURE_INVALID_BODY;
	body->state = body->state == BODY_TRAILER ? BODY_ENDED : BODY_CHUNK_SIZE;
	return FAILURE_NONE;
}

enum failure http_body_decode(struct http_body *body, struct buf *in, struct buf *out)
{
	while (in->len && body->state != BODY_ENDED) {
		if (body->state == BODY_SIZED || body->state == BODY_CHUNK_DATA) {
			size_t len = (size_t)MIN(body->left, in->len);

			buf_add(out, in->data, len);
			buf_consume(in, len);
			body->left -= len;
			if (!body->left)
				body->state =
					body->state == BODY_SIZED ? BODY_ENDED : BODY_CHUNK_END;
			continue;
		}

		const char *end = memchr(in->data, '\n', MIN(in->len, CHUNK_LINE_LIMIT));

		if (!end)
			return in->len < CHUNK_LINE_LIMIT ? FAILURE_NONE : FAILURE_INVALID_BODY;

		size_t len = (size_t)(end - in->data);
		enum failure failure = read_framing_line(body, in->data, len);

		if (failure)
			return failure;
		buf_consume(in, len + 1);
	}
	return FAILURE_NONE;
}
