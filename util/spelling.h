/*
 * Some file systems take several spellings for one name: they fold case, normalise Unicode or
 * ignore code points. This matches names as the most lenient of them would. Any thread may call.
 */
#ifndef ESQ_UTIL_SPELLING_H
#define ESQ_UTIL_SPELLING_H

#include "util/mem.h"

struct spelling {
	const char *given; /* borrowed */
	char *decomposed, *composed; /* what all its spellings share; NULL for ASCII */
	bool unknown; /* libutf8proc would not load, so it matches everything */
};

/* Only text beyond ASCII loads the library. It need not be valid UTF-8. */
struct spelling spelling_of_name(const char *name);
struct spelling spelling_of_pattern(const char *pattern);

/* Like fnmatch, for any spelling of either. */
bool spelling_matches(const struct spelling *pattern, const struct spelling *name);

/* The same for a pattern that is ASCII. */
static inline bool spelling_is(const struct spelling *name, const char *pattern)
{
	return spelling_matches(&(struct spelling){ pattern }, name);
}

void spelling_release(struct spelling *spelling);
#define auto_spelling_release spelling_release

#endif
