/*
 * The patterns of a .dockerignore. Each is a tidy absolute path with wildcards, after a space if it
 * leaves files out and a ! if it takes them back. Paths start with a slash, and the top is "".
 */
#ifndef ESQ_MUX_PACK_PATTERNS_H
#define ESQ_MUX_PACK_PATTERNS_H

#include "util/strlist.h"

/* Ordered, so that the lesser of two verdicts is what both allow. */
enum verdict {
	VERDICT_OUT,
	VERDICT_ONLY_BELOW, /* something below it may be in, if it is a directory */
	VERDICT_IN,
};

/* Whether one pattern, with no first character, takes the path in by naming it or a parent. */
enum verdict pattern_selects(const char *pattern, const char *path);

/* What a list leaves of the path. The last pattern that names it or a parent decides. */
enum verdict patterns_judge(const struct strlist *patterns, const char *path);

/* Compare or pass over the first names of paths that are not empty. */
bool first_name_matches(const char *pattern, const char *path);
const char *after_first_name(const char *path);

#endif
