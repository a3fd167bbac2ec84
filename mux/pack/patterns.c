#include "mux/pack/patterns.h"

#include <fnmatch.h>
#include <string.h>

const char *after_first_name(const char *path)
{
	return path + 1 + strcspn(path + 1, "/");
}

bool first_name_matches(const char *pattern, const char *path)
{
	AUTO(free) char *wanted = xstrndup(pattern, (size_t)(after_first_name(pattern) - pattern));
	AUTO(free) char *name = xstrndup(path, (size_t)(after_first_name(path) - path));

	return fnmatch(wanted, name, 0) == 0;
}

/* Only the last ** that was passed is ever tried again, which keeps this quadratic. */
enum verdict pattern_selects(const char *pattern, const char *path)
{
	const char *retry_pattern = NULL, *retry_path = NULL;

	while (*pattern && *path) {
		if (strncmp(pattern, "/**/", strlen("/**/")) == 0) {
			pattern = retry_pattern = after_first_name(pattern);
			retry_path = path;
		} else if (first_name_matches(pattern, path)) {
			pattern = after_first_name(pattern);
			path = after_first_name(path);
		} else if (retry_pattern) {
			pattern = retry_pattern;
			path = retry_path = after_first_name(retry_path);
		} else {
			return VERDICT_OUT;
		}
	}
	return *pattern ? VERDICT_ONLY_BELOW : VERDICT_IN;
}

enum verdict patterns_judge(const struct strlist *patterns, const char *path)
{
	enum verdict if_named = VERDICT_OUT;

	for (size_t i = patterns->count; i--;) {
		enum verdict found = pattern_selects(patterns->items[i] + 1, path);
		bool is_exception = *patterns->items[i] == '!';

		if (found == VERDICT_IN)
			return is_exception ? VERDICT_IN : if_named;
		if (found == VERDICT_ONLY_BELOW && is_exception)
			if_named = VERDICT_ONLY_BELOW;
	}
	return VERDICT_IN;
}
