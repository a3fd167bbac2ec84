#include "serve/api/file_uri.h"

#include <ctype.h>
#include <strings.h>

#include "mux/file_calls.h"
#include "util/files.h"
#include "util/text.h"

static const char *skip_authority(const char *uri)
{
	for (const char *const *start = STRINGS("file:///", "file://localhost/"); *start; start++)
		if (strncasecmp(uri, *start, strlen(*start)) == 0)
			return uri + strlen(*start) - 1;
	return NULL;
}

/* Returns what is wrong, or NULL. */
static const char *unescape(const char *text, struct buf *path)
{
	for (; *text; text++) {
		unsigned char byte = (unsigned char)*text;

		if (strchr("?#\\", byte))
			return "has an unescaped ?, # or backslash";
		if (byte == '%') {
			if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
				return "has a % without two hex digits";
			byte = (unsigned char)strtoul((char[]){ text[1], text[2], 0 }, NULL, 16);
			text += 2;
			if (byte == '/')
				return "has an escaped slash";
		}
		if (byte < ' ' || byte == 0x7f)
			return "has a control character";
		if (path->len == FILE_MAX_PATH)
			return "names a path of over 4,096 bytes";
		buf_add_byte(path, byte);
	}
	return NULL;
}

char *file_uri_decode(const char *uri, struct err *err)
{
	AUTO(buf_release) struct buf path = { 0 };
	const char *escaped = uri ? skip_authority(uri) : NULL;
	const char *fault = escaped ? unescape(escaped, &path)
				    : "must start with file:/// or file://localhost/";

	if (!fault)
		return path_collapse(buf_str(&path));
	err_set(err, ERR_INVALID, "the URI %s", fault);
	return NULL;
}

char *file_uri_encode(const char *path)
{
	struct buf uri = { 0 };

	buf_add_str(&uri, "file://");
	for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
		if ((*at < 0x80 && isalnum(*at)) || strchr("-._~/!*'()", *at))
			buf_add_byte(&uri, *at);
		else
			buf_printf(&uri, "%%%02X", *at);
	}
	return buf_detach(&uri);
}
