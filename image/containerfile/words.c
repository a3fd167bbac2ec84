#include "image/containerfile/words.h"

#include <ctype.h>
#include <string.h>

#include "util/text.h"

#define BLANKS " \t\r"
#define MAX_NESTING 16

struct expansion {
	const char *at;
	const struct strlist *variables;
	struct err *err;
	size_t produced;
	unsigned depth;
};

static bool read_word(struct expansion *expansion, const char *ends, struct buf *out);

static bool put(struct expansion *expansion, struct buf *out, const char *text, size_t len)
{
	expansion->produced += len;
	if (expansion->produced > CONTAINERFILE_MAX_EXPANDED)
		return err_set(expansion->err, ERR_INVALID, "its words take more than %s",
			       format_size(CONTAINERFILE_MAX_EXPANDED).text);
	buf_add(out, text, len);
	return true;
}

static char *take_name(struct expansion *expansion)
{
	const char *start = expansion->at;

	while (isalnum((unsigned char)*expansion->at) || *expansion->at == '_')
		expansion->at++;
	return xstrndup(start, (size_t)(expansion->at - start));
}

static bool refuse_braces(struct expansion *expansion)
{
	err_set(expansion->err, ERR_INVALID, "esq cannot read a ${...} here");
	return err_hint(expansion->err, "write ${NAME}, ${NAME:-DEFAULT} or ${NAME:+OTHER}");
}

static bool read_braces(struct expansion *expansion, struct buf *out)
{
	AUTO(free) char *name = take_name(expansion);
	AUTO(buf_release) struct buf other = { 0 };
	const char *value = strlist_get_env(expansion->variables, name);
	bool has_colon = *expansion->at == ':';
	char sign = expansion->at[has_colon];

	if (!*name || !sign || !strchr(has_colon ? "-+" : "-+}", sign) ||
	    expansion->depth == MAX_NESTING)
		return refuse_braces(expansion);
	expansion->at += has_colon + (sign != '}');
	expansion->depth++;
	if (!read_word(expansion, "}", &other))
		return false;
	expansion->depth--;
	if (!*expansion->at)
		return refuse_braces(expansion);
	expansion->at++;
	bool is_set = value && (*value || !has_colon);

	if (is_set == (sign == '+'))
		value = buf_str(&other);
	return !value || put(expansion, out, value, strlen(value));
}

static bool read_variable(struct expansion *expansion, struct buf *out)
{
	if (*expansion->at == '{') {
		expansion->at++;
		return read_braces(expansion, out);
	}
	AUTO(free) char *name = take_name(expansion);
	const char *value = *name ? strlist_get_env(expansion->variables, name) : "$";

	return !value || put(expansion, out, value, strlen(value));
}

static bool read_word(struct expansion *expansion, const char *ends, struct buf *out)
{
	char quote = 0;

	while (*expansion->at && (quote || !strchr(ends, *expansion->at))) {
		const char *at = expansion->at++;

		if (quote ? *at == quote : *at == '"' || *at == '\'') {
			quote = (char)(quote ? 0 : *at);
			continue;
		}
		if (*at == '$' && quote != '\'') {
			if (!read_variable(expansion, out))
				return false;
			continue;
		}
		if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"$\\", at[1]))))
			at = expansion->at++;
		if (!put(expansion, out, at, 1))
			return false;
	}
	return !quote || err_set(expansion->err, ERR_INVALID, "a %c is not closed", quote);
}

char *containerfile_expand(const char *text, const struct strlist *variables, struct err *err)
{
	AUTO(buf_release) struct buf word = { 0 };

	return read_word(&(struct expansion){ text, variables, err }, "", &word) ? buf_detach(&word)
										 : NULL;
}

bool containerfile_split(const char *text, const struct strlist *variables, struct strlist *words,
			 struct err *err)
{
	struct expansion expansion = { text, variables, err };

	while (expansion.at += strspn(expansion.at, BLANKS), *expansion.at) {
		AUTO(buf_release) struct buf word = { 0 };

		if (!read_word(&expansion, BLANKS, &word))
			return false;
		strlist_add_owned(words, buf_detach(&word));
	}
	return true;
}
