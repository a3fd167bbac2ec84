#include "serve/gateway/log_line.h"

#include <time.h>

#include "util/text.h"

static const struct {
	const char *start;
	enum log_level level;
	const char *source;
	const char *message; /* NULL for the line's own */
} kinds[] = {
	{ "started, ", LOG_INFO, "sandbox", "started" },
	{ "stopped", LOG_INFO, "sandbox", "stopped" },
	{ "took the checkpoint '", LOG_INFO, "sandbox" },
	{ "reverted to the checkpoint '", LOG_INFO, "sandbox" },
	{ "console: ", LOG_DEBUG, "console" },
	{ "warning: ", LOG_WARN, "sandbox", "a warning, which `esq logs` shows on the host" },
	{ "esq: ", LOG_ERROR, "sandbox", "a failure, which `esq logs` shows on the host" },
};

bool log_line_parse(const char *text, struct log_line *line)
{
	struct tm time = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%SZ", &time);

	if (!rest || *rest++ != ' ')
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!skip_prefix(rest, kinds[i].start))
			continue;
		*line = (struct log_line){ (int64_t)timegm(&time) * 1000, kinds[i].level,
					   kinds[i].source,
					   kinds[i].message ? kinds[i].message : rest };
		return true;
	}
	return false;
}
