/* Picks from an owner's log the lines that a caller may read. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_LOG_LINE_H
#define ESQ_SERVE_GATEWAY_LOG_LINE_H

#include "util/mem.h"

enum log_level {
	LOG_DEBUG,
	LOG_INFO,
	LOG_WARN,
	LOG_ERROR,
};

struct log_line {
	int64_t unix_ms;
	enum log_level level;
	const char *source; /* "sandbox" or "console" */
	const char *message; /* a constant, or the end of the text */
};

/* False for any line that is not known to be free of the host's paths, addresses and pids. */
bool log_line_parse(const char *text, struct log_line *line);

#endif
