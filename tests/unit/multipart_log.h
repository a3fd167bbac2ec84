/* Writes down what the reader of forms finds, for its unit test and its fuzz target. */
#ifndef ESQ_TESTS_UNIT_MULTIPART_LOG_H
#define ESQ_TESTS_UNIT_MULTIPART_LOG_H

#include "serve/gateway/envd/multipart.h"

static inline bool log_part(void *log, const char *name, const char *filename, struct err *err)
{
	(void)err;
	buf_printf(log, "<%s|%s>", name, filename ? filename : "(none)");
	return true;
}

static inline bool log_data(void *log, const char *data, size_t len, struct err *err)
{
	(void)err;
	buf_add(log, data, len);
	return true;
}

/* Feeds the body in pieces of that size. Between them the reader may hold only a little. */
static inline bool log_form(const char *type, const char *body, size_t len, size_t step,
			    struct buf *log, struct err *err)
{
	struct multipart reader = { log_part, log_data, log };
	bool is_valid = multipart_begin(&reader, type, err);

	for (size_t at = 0; is_valid && at < len; at += step) {
		is_valid = multipart_feed(&reader, body + at, MIN(step, len - at), err);
		if (is_valid && reader.place != IN_EPILOGUE && reader.held.len > MULTIPART_MAX_HEAD)
			abort();
	}
	is_valid = is_valid && multipart_finish(&reader, err);
	multipart_release(&reader);
	return is_valid;
}

#endif
