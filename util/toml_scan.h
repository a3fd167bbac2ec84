/* The tokens of TOML, for toml.c only. */
#ifndef ESQ_UTIL_TOML_SCAN_H
#define ESQ_UTIL_TOML_SCAN_H

#include "util/toml.h"

struct toml_scanner {
	const char *at; /* in valid UTF-8 that ends with a NUL and has no stray control character */
	unsigned line;
	struct err *err;
};

#define toml_refuse(scanner, ...) err_set((scanner)->err, ERR_INVALID, __VA_ARGS__)

/* Moves past token if it comes next. */
bool toml_take(struct toml_scanner *scanner, const char *token);

void toml_skip_blanks(struct toml_scanner *scanner);

/* Blanks and a comment, up to the end of the line. */
void toml_skip_comment(struct toml_scanner *scanner);

/* Blanks, comments and line ends. */
void toml_skip_lines(struct toml_scanner *scanner);

/* One part of a key, which the caller frees. */
char *toml_scan_key(struct toml_scanner *scanner);

/* Sets the type and text of a string, a number or a boolean. */
bool toml_scan_scalar(struct toml_scanner *scanner, struct toml *value);

#endif
