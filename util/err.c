#include "util/err.h"

#include <stdio.h>
#include <string.h>

#include "util/text.h"

/* Programs depend on these names, so a row is only ever added. */
static const struct {
	const char *name;
	enum err_kind kind;
} codes[] = {
	[ERR_NONE] = { "failed", ERR_NONE },
	[ERR_FAILED] = { "failed", ERR_FAILED },
	[ERR_DISK_FULL] = { "disk_full", ERR_FAILED },
	[ERR_GUEST_LOST] = { "guest_lost", ERR_FAILED },
	[ERR_INTERRUPTED] = { "interrupted", ERR_FAILED },
	[ERR_USAGE] = { "usage", ERR_USAGE },
	[ERR_NEEDS_APPROVAL] = { "needs_approval", ERR_USAGE },
	[ERR_INVALID] = { "invalid", ERR_INVALID },
	[ERR_FORBIDDEN] = { "forbidden", ERR_INVALID },
	[ERR_NOT_FOUND] = { "not_found", ERR_NOT_FOUND },
	[ERR_NO_SUCH_SANDBOX] = { "no_such_sandbox", ERR_NOT_FOUND },
	[ERR_NO_SUCH_CHECKPOINT] = { "no_such_checkpoint", ERR_NOT_FOUND },
	[ERR_NO_SUCH_IMAGE] = { "no_such_image", ERR_NOT_FOUND },
	[ERR_CONFLICT] = { "conflict", ERR_CONFLICT },
	[ERR_NAME_TAKEN] = { "name_taken", ERR_CONFLICT },
	[ERR_RUNNING] = { "running", ERR_CONFLICT },
	[ERR_NOT_RUNNING] = { "not_running", ERR_CONFLICT },
	[ERR_PORT_IN_USE] = { "port_in_use", ERR_CONFLICT },
	[ERR_HOST_CHANGED] = { "host_changed", ERR_CONFLICT },
	[ERR_BUSY] = { "busy", ERR_BUSY },
	[ERR_TIMEOUT] = { "timeout", ERR_TIMEOUT },
};

bool err_classify(struct err *err, enum err_kind code)
{
	err->code = code;
	err->kind = codes[code].kind;
	return false;
}

const char *err_code_name(const struct err *err)
{
	return codes[codes[err->code].kind == err->kind ? err->code : err->kind].name;
}

enum err_kind err_code_named(const char *name)
{
	for (enum err_kind code = ERR_FAILED; name && code < ARRAY_SIZE(codes); code++)
		if (streq(codes[code].name, name))
			return code;
	return ERR_NONE;
}

static void copy_text(char *to, size_t size, const char *text)
{
	size_t len = strlen(text);

	if (len >= size) {
		len = size - 1;
		while (len && utf8_is_continuation(text[len]))
			len--;
	}
	memcpy(to, text, len);
	to[len] = '\0';
}

/* A message that does not fit loses its middle: it ends with the cause. */
static void set_message(struct err *err, const char *text)
{
	static const char gap[] = "...";
	size_t len = strlen(text);
	char head[sizeof(err->message) / 2];

	if (len < sizeof(err->message)) {
		memcpy(err->message, text, len + 1);
		return;
	}

	const char *tail = text + len - (sizeof(head) - sizeof(gap));

	while (utf8_is_continuation(*tail))
		tail++;
	copy_text(head, sizeof(head), text);
	stpcpy(stpcpy(stpcpy(err->message, head), gap), tail);
}

static void set_cause(struct err *err, const char *context, const char *cause)
{
	AUTO(free) char *text = xasprintf("%s: %s", context, cause);

	set_message(err, text);
}

static void reset(struct err *err, enum err_kind kind, int sys_errno)
{
	err_classify(err, kind);
	err->sys_errno = sys_errno;
	err->hint[0] = '\0';
	err->detail[0] = '\0';
}

bool err_set(struct err *err, enum err_kind kind, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *message = xvasprintf(format, args);
	va_end(args);
	reset(err, kind, 0);
	set_message(err, message);
	return false;
}

bool err_sys(struct err *err, int sys_errno, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *context = xvasprintf(format, args);
	va_end(args);
	reset(err, sys_errno == EADDRINUSE ? ERR_PORT_IN_USE : ERR_FAILED, sys_errno);
	set_cause(err, context, strerror(sys_errno));
	if (sys_errno != ENOSPC && sys_errno != EDQUOT)
		return false;
	err_classify(err, ERR_DISK_FULL);
	return err_hint(err, "free some disk space; `esq image gc` removes what esq can rebuild");
}

bool err_wrap(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *context = xvasprintf(format, args);
	va_end(args);
	set_cause(err, context, err->message);
	return false;
}

bool err_hint(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *hint = xvasprintf(format, args);
	va_end(args);
	copy_text(err->hint, sizeof(err->hint), hint);
	return false;
}

/* The longest end of text that fits in room, starting at a line if it can. */
static const char *last_lines(const struct buf *text, size_t room)
{
	if (text->len <= room)
		return buf_str(text);

	const char *start = text->data + text->len - room;
	const char *newline = strchr(start - 1, '\n');

	if (newline)
		return newline + 1;
	while (utf8_is_continuation(*start))
		start++;
	return start;
}

bool err_detail(struct err *err, const char *text, size_t len)
{
	AUTO(buf_release) struct buf lines = { 0 };
	AUTO(buf_release) struct buf safe = { 0 };

	while (len && (text[len - 1] == '\n' || text[len - 1] == '\r'))
		len--;
	/* Consoles end their lines with CRLF. */
	for (size_t i = len - MIN(len, 2 * sizeof(err->detail)); i < len; i++)
		if (text[i] != '\r')
			buf_add_byte(&lines, (unsigned char)text[i]);
	text_add_printable(&safe, buf_str(&lines), lines.len);
	copy_text(err->detail, sizeof(err->detail), last_lines(&safe, sizeof(err->detail) - 1));
	return false;
}
