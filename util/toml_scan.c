#include "util/toml_scan.h"

#include <inttypes.h>

#include "util/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define KEY_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"

bool toml_take(struct toml_scanner *scanner, const char *token)
{
	const char *rest = skip_prefix(scanner->at, token);

	if (!rest)
		return false;
	scanner->at = rest;
	scanner->line += *token == '\n';
	return true;
}

void toml_skip_blanks(struct toml_scanner *scanner)
{
	scanner->at += strspn(scanner->at, " \t");
}

void toml_skip_comment(struct toml_scanner *scanner)
{
	toml_skip_blanks(scanner);
	if (*scanner->at == '#')
		scanner->at += strcspn(scanner->at, "\n");
}

void toml_skip_lines(struct toml_scanner *scanner)
{
	do
		toml_skip_comment(scanner);
	while (toml_take(scanner, "\n"));
}

static bool scan_code_point(struct toml_scanner *scanner, size_t len, struct buf *out)
{
	AUTO(free) char *digits = xstrndup(scanner->at, len);
	unsigned long code = strspn(digits, HEX_DIGITS) == len ? strtoul(digits, NULL, 16) : 0;

	if (!code || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return toml_refuse(scanner,
				   "this escape needs %zu hex digits that name a character", len);
	scanner->at += len;
	utf8_add_code_point(out, (uint32_t)code);
	return true;
}

static bool scan_escape(struct toml_scanner *scanner, bool multiline, struct buf *out)
{
	static const char letters[] = "btnfr\"\\", meanings[] = "\b\t\n\f\r\"\\";
	const char *letter = *scanner->at ? strchr(letters, *scanner->at) : NULL;

	if (letter) {
		buf_add_byte(out, (unsigned char)meanings[letter - letters]);
		scanner->at++;
		return true;
	}
	if (toml_take(scanner, "u"))
		return scan_code_point(scanner, 4, out);
	if (toml_take(scanner, "U"))
		return scan_code_point(scanner, 8, out);
	toml_skip_blanks(scanner);
	if (!multiline || *scanner->at != '\n') {
		toml_refuse(scanner, "a backslash starts no known escape");
		return err_hint(scanner->err, "write it twice, or put the text in single quotes");
	}
	while (toml_take(scanner, "\n"))
		toml_skip_blanks(scanner);
	return true;
}

/* Up to two quotes may stand right before the three that end a multi-line string. */
static bool take_closing(struct toml_scanner *scanner, const char *quotes, struct buf *out)
{
	if (!toml_take(scanner, quotes))
		return false;
	for (int extra = 0; quotes[1] && extra < 2 && toml_take(scanner, quotes + 2); extra++)
		buf_add_byte(out, (unsigned char)*quotes);
	return true;
}

static char *scan_string(struct toml_scanner *scanner, const char *quotes)
{
	AUTO(buf_release) struct buf text = { 0 };
	bool multiline = quotes[1];
	unsigned first_line = scanner->line;

	if (multiline)
		toml_take(scanner, "\n");
	while (!take_closing(scanner, quotes, &text)) {
		char next = *scanner->at;

		if (!next || (next == '\n' && !multiline)) {
			scanner->line = first_line;
			toml_refuse(scanner, "a string lacks its closing %s", quotes);
			return NULL;
		}
		scanner->at++;
		scanner->line += next == '\n';
		if (next != '\\' || *quotes == '\'')
			buf_add_byte(&text, (unsigned char)next);
		else if (!scan_escape(scanner, multiline, &text))
			return NULL;
	}
	return buf_detach(&text);
}

char *toml_scan_key(struct toml_scanner *scanner)
{
	const char *start = scanner->at;
	size_t len = strspn(start, KEY_CHARACTERS);

	if (toml_take(scanner, "\""))
		return scan_string(scanner, "\"");
	if (toml_take(scanner, "'"))
		return scan_string(scanner, "'");
	scanner->at += len;
	if (len)
		return xstrndup(start, len);
	toml_refuse(scanner, "a key was expected");
	return NULL;
}

/* Copies digits that may have single underscores between them. False if there are none. */
static bool copy_digits(const char **at, const char *digits, struct buf *out)
{
	for (;; (*at)++) {
		size_t len = strspn(*at, digits);

		buf_add(out, *at, len);
		*at += len;
		if (!len || **at != '_')
			return len > 0;
	}
}

static void copy_sign(const char **at, struct buf *out)
{
	if (**at == '-')
		buf_add_byte(out, '-');
	*at += **at == '-' || **at == '+';
}

static bool set_integer(struct toml *value, const struct buf *digits, int base)
{
	errno = 0;

	intmax_t number = strtoimax(buf_str(digits), NULL, base);

	if (errno)
		return false;
	value->type = TOML_INTEGER;
	value->text = xasprintf("%jd", number);
	return true;
}

static bool read_decimal(const char *at, struct toml *value)
{
	AUTO(buf_release) struct buf text = { 0 };

	copy_sign(&at, &text);
	if (streq(at, "inf") || streq(at, "nan")) {
		buf_add_str(&text, at);
	} else {
		if ((*at == '0' && strspn(at, DIGITS "_") > 1) || !copy_digits(&at, DIGITS, &text))
			return false;
		if (!*at)
			return set_integer(value, &text, 10);
		if (*at == '.') {
			buf_add(&text, at++, 1);
			if (!copy_digits(&at, DIGITS, &text))
				return false;
		}
		if (*at == 'e' || *at == 'E') {
			buf_add(&text, at++, 1);
			copy_sign(&at, &text);
			if (!copy_digits(&at, DIGITS, &text))
				return false;
		}
		if (*at)
			return false;
	}
	value->type = TOML_FLOAT;
	value->text = buf_detach(&text);
	return true;
}

static bool read_number(const char *word, struct toml *value)
{
	static const struct {
		const char *prefix, *digits;
		int base;
	} radixes[] = { { "0x", HEX_DIGITS, 16 }, { "0o", "01234567", 8 }, { "0b", "01", 2 } };
	AUTO(buf_release) struct buf digits = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(radixes); i++) {
		const char *at = skip_prefix(word, radixes[i].prefix);

		if (at)
			return copy_digits(&at, radixes[i].digits, &digits) && !*at &&
			       set_integer(value, &digits, radixes[i].base);
	}
	return read_decimal(word, value);
}

bool toml_scan_scalar(struct toml_scanner *scanner, struct toml *value)
{
	static const char *const quotes[] = { "\"\"\"", "'''", "\"", "'" };

	value->type = TOML_STRING;
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
		if (toml_take(scanner, quotes[i]))
			return (value->text = scan_string(scanner, quotes[i])) != NULL;

	AUTO(free) char *word = xstrndup(scanner->at, strcspn(scanner->at, " \t\n#,]}"));

	scanner->at += strlen(word);
	if (streq(word, "true") || streq(word, "false")) {
		value->type = TOML_BOOLEAN;
		value->text = take_ptr(&word);
		return true;
	}
	if (!*word)
		return toml_refuse(scanner, "a value was expected");
	if (read_number(word, value))
		return true;
	toml_refuse(scanner, "a value must be quoted text, a 64-bit number, true, false or a list");
	return err_hint(scanner->err, "put text, sizes and dates in straight quotes, as in \"2G\"");
}
