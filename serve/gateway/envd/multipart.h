/*
 * Reads a multipart/form-data body piece by piece. No I/O. libmicrohttpd's reader would not do: it
 * tells of no part's end, and takes a backslash in a file's name as it stands.
 */
#ifndef ESQ_SERVE_GATEWAY_ENVD_MULTIPART_H
#define ESQ_SERVE_GATEWAY_ENVD_MULTIPART_H

#include "util/buf.h"
#include "util/err.h"

#define MULTIPART_MAX_HEAD (16 * KIB)

/* Zero may be released. The two functions may fail, and filename may be NULL. */
struct multipart {
	bool (*on_part)(void *context, const char *name, const char *filename, struct err *err);
	bool (*on_data)(void *context, const char *data, size_t len, struct err *err);
	void *context;

	struct buf delimiter, held;
	enum {
		IN_PREAMBLE,
		IN_HEAD,
		IN_CONTENT,
		IN_EPILOGUE
	} place;
};

/* Whether a header such as Content-Type has that value, whatever its parameters. Accepts NULL. */
bool header_value_is(const char *header, const char *value);

/* Call these in turn, once the functions are set. */
bool multipart_begin(struct multipart *reader, const char *content_type, struct err *err);
bool multipart_feed(struct multipart *reader, const char *data, size_t len, struct err *err);
bool multipart_finish(const struct multipart *reader, struct err *err);
void multipart_release(struct multipart *reader);

#endif
