#include "serve/gateway/templates/names.h"

#include <ctype.h>
#include <string.h>

static bool copy_word(const char *text, size_t len, bool may_have_slash, char *out)
{
	bool at_start = true;

	if (len > TEMPLATE_NAME_MAX)
		return false;
	for (size_t i = 0; i < len; i++) {
		unsigned char byte = (unsigned char)text[i];
		bool is_slash = byte == '/' && may_have_slash;

		if (!isalnum(byte) && byte != '_' &&
		    (at_start || !(is_slash || strchr(".-", byte))))
			return false;
		may_have_slash &= !is_slash;
		at_start = is_slash;
		out[i] = (char)tolower(byte);
	}
	out[len] = '\0';
	return !at_start;
}

static bool refuse(const char *text, const char *kind, struct err *err)
{
	err_set(err, ERR_INVALID, "'%.140s' cannot be a template's %s", text, kind);
	return err_hint(
		err,
		"use up to %d letters, digits, underscores, dots and dashes, and start with "
		"neither of the last two",
		TEMPLATE_NAME_MAX);
}

bool template_tag_parse(const char *text, struct template_name *out, struct err *err)
{
	return copy_word(text, strlen(text), false, out->tag) || refuse(text, "tag", err);
}

bool template_name_parse(const char *text, struct template_name *out, struct err *err)
{
	size_t len = strcspn(text, ":");

	*out->tag = '\0';
	if (!copy_word(text, len, true, out->name))
		return refuse(text, "name", err);
	return !text[len] || template_tag_parse(text + len + 1, out, err);
}
