#include "util/spelling.h"

#include <fnmatch.h>
#include <utf8proc.h>

#include "util/lazy.h"
#include "util/text.h"

#define DOTLESS_I 0x131

static bool is_ascii(const char *text)
{
	while (*text && !(*text & 0x80))
		text++;
	return !*text;
}

/* Folding keeps these two apart, but a file system that compares in upper case does not. */
static utf8proc_int32_t dot_the_i(utf8proc_int32_t code_point, void *context)
{
	(void)context;
	return code_point == DOTLESS_I ? 'i' : code_point;
}

/* Bytes that are no UTF-8 stay as they are. */
static char *map(const char *text, utf8proc_option_t options)
{
	struct buf out = { 0 };

	for (size_t left = strlen(text), len; left; text += len, left -= len) {
		AUTO(free) utf8proc_uint8_t *mapped = NULL;

		len = utf8_valid_prefix(text, left);
		if (len &&
		    utf8proc_map_custom((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)len,
					&mapped, options, dot_the_i, NULL) >= 0) {
			buf_add_str(&out, (const char *)mapped);
		} else {
			len = MAX(len, 1);
			buf_add(&out, text, len);
		}
	}
	return buf_detach(&out);
}

struct spelling spelling_of_name(const char *name)
{
	struct spelling spelling = { name };

	if (is_ascii(name))
		return spelling;
	spelling.unknown = !lazy_load(LAZY_UTF8PROC, &(struct err){ 0 });
	if (spelling.unknown)
		return spelling;

	/* The marks are put in order first, since folding turns one of them into a letter. */
	AUTO(free) char *ordered =
		map(name, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE);

	spelling.decomposed =
		map(ordered, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
	spelling.composed = map(spelling.decomposed, UTF8PROC_COMPOSE);
	return spelling;
}

struct spelling spelling_of_pattern(const char *pattern)
{
	AUTO(buf_release) struct buf escaped = { 0 };

	if (is_ascii(pattern))
		return (struct spelling){ pattern };

	/* A full-width bracket, say, must not turn into a wildcard. */
	for (const char *at = pattern; *at;) {
		size_t len = 1;

		while (utf8_is_continuation(at[len]))
			len++;

		AUTO(free) char *letter = xstrndup(at, len);
		AUTO(spelling_release) struct spelling folded = spelling_of_name(letter);

		if (!folded.decomposed || !strpbrk(folded.decomposed, "*?[\\"))
			buf_add_str(&escaped, letter);
		else
			for (const char *byte = folded.decomposed; *byte; byte++)
				buf_printf(&escaped, "\\%c", *byte);
		at += len;
	}

	struct spelling spelling = spelling_of_name(buf_str(&escaped));

	if (!spelling.unknown && !spelling.composed) {
		spelling.decomposed = xstrdup(buf_str(&escaped));
		spelling.composed = xstrdup(buf_str(&escaped));
	}
	spelling.given = pattern;
	return spelling;
}

static bool matches(const char *pattern, const char *name)
{
	return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

/* A wildcard may end between a letter and its accent, or count bytes, so both forms are tried. */
bool spelling_matches(const struct spelling *pattern, const struct spelling *name)
{
	if (pattern->unknown || name->unknown || matches(pattern->given, name->given))
		return true;
	return (pattern->composed || name->composed) &&
	       (matches(pattern->decomposed ?: pattern->given, name->decomposed ?: name->given) ||
		matches(pattern->composed ?: pattern->given, name->composed ?: name->given));
}

void spelling_release(struct spelling *spelling)
{
	free(take_ptr(&spelling->decomposed));
	free(take_ptr(&spelling->composed));
}
