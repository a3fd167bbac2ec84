#include "image/containerfile/words.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "util/text.h"

#define MAX_NESTING 16
/* A pattern is tried on every part of a value, which for long ones would never end. */
#define MAX_COMPARED (64 * MIB)

struct expansion {
	const char *at;
	struct scope scope;
	struct err *err;
	bool keeps_quotes;
	size_t produced;
	uint64_t compared;
	unsigned depth;
};

/* What stands between ${ and }. */
struct braces {
	char *name;
	bool has_colon, is_doubled;
	char sign; /* one of - + ? # % / or the closing brace */
	struct buf word, replacement;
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

static bool take(struct expansion *expansion, char wanted)
{
	bool is_next = *expansion->at == wanted;

	expansion->at += is_next;
	return is_next;
}

static void braces_release(struct braces *braces)
{
	free(braces->name);
	buf_release(&braces->word);
	buf_release(&braces->replacement);
}
#define auto_braces_release braces_release

static bool refuse_braces(struct expansion *expansion)
{
	err_set(expansion->err, ERR_INVALID, "esq cannot read a ${...} here");
	return err_hint(expansion->err, "write ${NAME}, or put :- :+ :? # %% or / after the name");
}

static bool read_braces(struct expansion *expansion, struct braces *braces)
{
	braces->name = take_name(expansion);
	braces->has_colon = take(expansion, ':');
	braces->sign = *expansion->at;
	if (!*braces->name || !braces->sign || expansion->depth == MAX_NESTING ||
	    !strchr(braces->has_colon ? "-+?" : "-+?#%/}", braces->sign))
		return refuse_braces(expansion);
	expansion->at += braces->sign != '}';
	braces->is_doubled = strchr("#%/", braces->sign) && take(expansion, braces->sign);
	expansion->depth++;
	if (!read_word(expansion, braces->sign == '/' ? "/}" : "}", &braces->word) ||
	    (take(expansion, '/') && !read_word(expansion, "}", &braces->replacement)))
		return false;
	expansion->depth--;
	return take(expansion, '}') || refuse_braces(expansion);
}

/* The length of the shortest or longest start or end of value that the pattern matches, or 0. */
static size_t matched_length(struct expansion *expansion, const struct braces *braces,
			     const char *value, bool longest)
{
	size_t whole = strlen(value);

	for (size_t i = 0; i <= whole && expansion->compared <= MAX_COMPARED; i++) {
		size_t len = longest ? whole - i : i;
		AUTO(free) char *part =
			xstrndup(braces->sign == '%' ? value + whole - len : value, len);

		expansion->compared += (uint64_t)(len + 1) * (braces->word.len + 1);
		if (fnmatch(buf_str(&braces->word), part, FNM_NOESCAPE) == 0)
			return len;
	}
	return 0;
}

static bool put_replaced(struct expansion *expansion, const struct braces *braces,
			 const char *value, struct buf *out)
{
	for (bool done = false; *value;) {
		size_t len = done ? 0 : matched_length(expansion, braces, value, true);

		if (len ? !put(expansion, out, buf_str(&braces->replacement),
			       braces->replacement.len)
			: !put(expansion, out, value, 1))
			return false;
		done |= (len && !braces->is_doubled) || expansion->compared > MAX_COMPARED;
		value += MAX(len, 1);
	}
	return true;
}

static bool put_edited(struct expansion *expansion, const struct braces *braces, const char *value,
		       struct buf *out)
{
	bool replaces = braces->sign == '/';
	size_t cut = replaces ? 0 : matched_length(expansion, braces, value, braces->is_doubled);

	if (replaces ? !put_replaced(expansion, braces, value, out)
		     : !put(expansion, out, value + (braces->sign == '#' ? cut : 0),
			    strlen(value) - cut))
		return false;
	return expansion->compared <= MAX_COMPARED ||
	       err_set(expansion->err, ERR_INVALID, "$%.60s is too long to search for a pattern",
		       braces->name);
}

static bool put_braces(struct expansion *expansion, struct buf *out)
{
	AUTO(braces_release) struct braces braces = { 0 };

	if (!read_braces(expansion, &braces))
		return false;

	const char *value = strlist_get_env(expansion->scope.variables, braces.name);
	bool is_set = value && (*value || !braces.has_colon);

	if (strchr("#%/", braces.sign))
		return put_edited(expansion, &braces, value ? value : "", out);
	if (braces.sign == '?' && !is_set)
		return err_set(expansion->err, ERR_INVALID, "$%.60s: %.200s", braces.name,
			       braces.word.len ? braces.word.data : "it needs a value");
	if (is_set == (braces.sign == '+'))
		value = buf_str(&braces.word);
	return !value || put(expansion, out, value, strlen(value));
}

static bool put_variable(struct expansion *expansion, struct buf *out)
{
	if (take(expansion, '{'))
		return put_braces(expansion, out);

	AUTO(free) char *name = take_name(expansion);
	const char *value = *name ? strlist_get_env(expansion->scope.variables, name) : "$";

	return !value || put(expansion, out, value, strlen(value));
}

static bool read_word(struct expansion *expansion, const char *ends, struct buf *out)
{
	const char escape = expansion->scope.escape;
	char quote = 0;

	while (*expansion->at && (quote || !strchr(ends, *expansion->at))) {
		const char *at = expansion->at++;

		if (quote ? *at == quote : !expansion->keeps_quotes && strchr("\"'", *at)) {
			quote = (char)(quote ? 0 : *at);
			continue;
		}
		if (*at == '$' && quote != '\'') {
			if (!put_variable(expansion, out))
				return false;
			continue;
		}
		if (*at == escape && at[1] &&
		    (!quote || (quote == '"' && (at[1] == escape || strchr("\"$", at[1])))))
			at = expansion->at++;
		if (!put(expansion, out, at, 1))
			return false;
	}
	return !quote || err_set(expansion->err, ERR_INVALID, "a %c is not closed", quote);
}

char *containerfile_take_word(const char **at, char escape)
{
	const char *start = *at, *end = start;

	for (char quote = 0; *end && (quote || !strchr(BLANKS, *end)); end++)
		if (*end == escape && end[1] && quote != '\'')
			end++;
		else if (quote ? *end == quote : *end == '"' || *end == '\'')
			quote = (char)(quote ? 0 : *end);
	*at = end + strspn(end, BLANKS);
	return xstrndup(start, (size_t)(end - start));
}

static char *read_all(struct expansion expansion)
{
	AUTO(buf_release) struct buf word = { 0 };

	return read_word(&expansion, "", &word) ? buf_detach(&word) : NULL;
}

char *containerfile_expand(const char *text, struct scope scope, struct err *err)
{
	return read_all((struct expansion){ text, scope, err });
}

char *containerfile_expand_document(const char *text, struct scope scope, struct err *err)
{
	return read_all((struct expansion){ text, scope, err, true });
}

bool containerfile_split(const char *text, struct scope scope, struct strlist *words,
			 struct err *err)
{
	struct expansion expansion = { text, scope, err };

	while (expansion.at += strspn(expansion.at, BLANKS), *expansion.at) {
		AUTO(buf_release) struct buf word = { 0 };

		if (!read_word(&expansion, BLANKS, &word))
			return false;
		strlist_add_owned(words, buf_detach(&word));
	}
	return true;
}
