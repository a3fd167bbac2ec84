#include "util/json_scan.h"

#include <math.h>

#include "util/json.h"
#include "util/text.h"

/* cJSON copies a number into a buffer of 64 bytes. */
#define MAX_NUMBER_LEN 63

struct scan {
	const char *start, *at, *end;
	size_t values;
	size_t keys;
	size_t duplicate_key; /* 0 for none */
	struct buf *rewritten;
	const char *rewritten_to;
	struct err *err;
};

static bool fail(const struct scan *scan, const char *problem)
{
	size_t line = 1, column = 1;

	for (const char *c = scan->start; c < scan->at; c++) {
		line += *c == '\n';
		column = *c == '\n' ? 1 : column + !utf8_is_continuation(*c);
	}
	return err_set(scan->err, ERR_INVALID, "invalid JSON at line %zu, column %zu: %s", line,
		       column, scan->at == scan->end ? "the text ends too early" : problem);
}

/* Steps over the next byte if it is one of the set. */
static bool accept(struct scan *scan, const char *set)
{
	if (scan->at == scan->end || !*scan->at || !strchr(set, *scan->at))
		return false;
	scan->at++;
	return true;
}

static bool accept_many(struct scan *scan, const char *set)
{
	const char *start = scan->at;

	while (accept(scan, set))
		continue;
	return scan->at > start;
}

static bool accept_word(struct scan *scan, const char *word)
{
	size_t len = strlen(word);

	if ((size_t)(scan->end - scan->at) < len || memcmp(scan->at, word, len) != 0)
		return false;
	scan->at += len;
	return true;
}

static void skip_space(struct scan *scan)
{
	accept_many(scan, " \t\r\n");
}

/* The value of a \uXXXX escape, or -1. */
static int accept_code_unit(struct scan *scan)
{
	int unit = 0;

	if (!accept_word(scan, "\\u"))
		return -1;
	for (int i = 0; i < 4; i++) {
		if (!accept(scan, "0123456789abcdefABCDEF"))
			return -1;
		unit = unit * 16 + (scan->at[-1] & 15) + (scan->at[-1] > '9' ? 9 : 0);
	}
	return unit;
}

static bool scan_escape(struct scan *scan)
{
	const char *start = scan->at++;

	if (accept(scan, "\"\\/bfnrt"))
		return true;
	scan->at = start;

	int unit = accept_code_unit(scan);
	bool lone = unit >= 0xd800 && unit < 0xe000 &&
		    (unit >= 0xdc00 || (accept_code_unit(scan) & ~0x3ff) != 0xdc00);

	if (unit < 0 || lone) {
		scan->at = start;
		return fail(scan, lone ? "half of a surrogate pair"
				       : "a bad escape; a backslash is written \\\\");
	}
	if (unit == 0) {
		buf_add(scan->rewritten, scan->rewritten_to, (size_t)(start - scan->rewritten_to));
		buf_add_str(scan->rewritten, JSON_NUL);
		scan->rewritten_to = scan->at;
	}
	return true;
}

/* Starts after the opening quote. */
static bool scan_string(struct scan *scan)
{
	for (;;) {
		const char *c = scan->at;

		while (c < scan->end && (unsigned char)*c >= ' ' && *c != '"' && *c != '\\')
			c++;
		scan->at = c;
		if (c == scan->end || (unsigned char)*c < ' ')
			return fail(scan, "a line break or control character inside a string");
		if (*c == '"')
			return accept(scan, "\"");
		if (!scan_escape(scan))
			return false;
	}
}

static bool scan_number(struct scan *scan)
{
	static const char digits[] = "0123456789";
	const char *start = scan->at;
	char copy[MAX_NUMBER_LEN + 1] = "";

	accept(scan, "-");
	if (!accept(scan, "0") && !accept_many(scan, digits))
		return fail(scan, scan->at == start ? "expected a value" : "a bad number");
	if (accept(scan, digits) || (accept(scan, ".") && !accept_many(scan, digits)))
		return fail(scan, "a bad number");
	if (accept(scan, "eE")) {
		accept(scan, "+-");
		if (!accept_many(scan, digits))
			return fail(scan, "a bad number");
	}

	size_t len = (size_t)(scan->at - start);

	memcpy(copy, start, MIN(len, MAX_NUMBER_LEN));
	if (len <= MAX_NUMBER_LEN && isfinite(strtod(copy, NULL)))
		return true;
	scan->at = start;
	return fail(scan, "a number that is too large or too long");
}

static bool scan_key(struct scan *scan)
{
	skip_space(scan);
	if (++scan->keys == scan->duplicate_key)
		return fail(scan, "a duplicate key");
	if (!accept(scan, "\""))
		return fail(scan, "expected a key in double quotes");
	if (!scan_string(scan))
		return false;
	skip_space(scan);
	return accept(scan, ":") || fail(scan, "expected ':'");
}

static bool scan_value(struct scan *scan, int depth);

/* Starts after the opening bracket. */
static bool scan_members(struct scan *scan, bool is_object, int depth)
{
	const char *closer = is_object ? "}" : "]";

	if (depth > JSON_MAX_DEPTH) {
		scan->at--;
		return fail(scan, "nested too deeply");
	}
	skip_space(scan);
	if (accept(scan, closer))
		return true;
	do {
		if ((is_object && !scan_key(scan)) || !scan_value(scan, depth))
			return false;
		skip_space(scan);
	} while (accept(scan, ","));
	return accept(scan, closer) ||
	       fail(scan, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool scan_value(struct scan *scan, int depth)
{
	skip_space(scan);
	if (++scan->values > JSON_MAX_VALUES)
		return fail(scan, "too many values");
	if (accept(scan, "\""))
		return scan_string(scan);
	if (accept(scan, "{["))
		return scan_members(scan, scan->at[-1] == '{', depth + 1);
	return accept_word(scan, "true") || accept_word(scan, "false") ||
	       accept_word(scan, "null") || scan_number(scan);
}

static bool scan_document(const char *text, size_t len, size_t duplicate_key, struct buf *rewritten,
			  struct err *err)
{
	size_t valid_len = utf8_valid_prefix(text, len);
	struct scan scan = {
		.start = text,
		.at = text,
		.end = text + len,
		.duplicate_key = duplicate_key,
		.rewritten = rewritten,
		.rewritten_to = text,
		.err = err,
	};

	if (valid_len < len) {
		scan.at += valid_len;
		return fail(&scan, "the text is not UTF-8");
	}
	if (!scan_value(&scan, 0))
		return false;
	skip_space(&scan);
	if (scan.at < scan.end)
		return fail(&scan, "more text after the value");
	if (rewritten->len)
		buf_add(rewritten, scan.rewritten_to, (size_t)(scan.end - scan.rewritten_to));
	return true;
}

bool json_scan(const char *text, size_t len, struct buf *rewritten, struct err *err)
{
	return scan_document(len ? text : "", len, 0, rewritten, err);
}

bool json_blame_duplicate_key(const char *text, size_t len, size_t key_number, struct err *err)
{
	AUTO(buf_release) struct buf unused = { 0 };

	return scan_document(text, len, key_number, &unused, err);
}
