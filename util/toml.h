/* A reader of TOML 1.0. It refuses dates and times, U+0000 and integers beyond 64 bits. */
#ifndef ESQ_UTIL_TOML_H
#define ESQ_UTIL_TOML_H

#include "util/buf.h"
#include "util/err.h"

#define TOML_MAX_DEPTH 32
#define TOML_MAX_KEYS 1000 /* in one table */

enum toml_type {
	TOML_STRING,
	TOML_INTEGER,
	TOML_FLOAT,
	TOML_BOOLEAN,
	TOML_ARRAY,
	TOML_TABLE,
};

/* How a table or an array came to be, which decides what may add to it. */
enum toml_origin {
	TOML_LITERAL,
	TOML_HEADER,
	TOML_HEADER_PARENT,
	TOML_DOTTED_KEY,
};

struct toml {
	enum toml_type type;
	enum toml_origin origin;
	char *key; /* NULL for the root and for an array's item */
	char *text; /* a string's content; true or false; a number in decimal, with no _ or leading
		       + */
	unsigned line;
	unsigned depth;
	struct toml *first, *last, *next; /* the children, in the order written; the next sibling */
};

/*
 * Takes UTF-8 with LF line ends, as read_text_file gives it, and returns the root table. An error
 * is ERR_INVALID and starts with name and the line.
 */
struct toml *toml_parse(const char *text, size_t len, const char *name, struct err *err);

void toml_free(struct toml *value);
DEFINE_AUTO(toml_free, struct toml *)

/* NULL if the table has no such key. */
struct toml *toml_get(const struct toml *table, const char *key);

/* Appends text, which is UTF-8, as a quoted string. */
void toml_add_quoted(struct buf *out, const char *text);

#endif
