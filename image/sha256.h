/* SHA-256, as 64 lower-case hex digits. */
#ifndef ESQ_IMAGE_SHA256_H
#define ESQ_IMAGE_SHA256_H

#include <sys/types.h>

#include "util/err.h"

struct sha256 {
	char hex[65];
};

/* For small inputs: it loads no library. */
struct sha256 sha256_bytes(const void *data, size_t len);

/* These load OpenSSL, which is several times faster. */
bool sha256_large(const void *data, size_t len, struct sha256 *out, struct err *err);
bool sha256_file(const char *path, struct sha256 *out, struct err *err);
bool sha256_file_from(const char *path, off_t offset, struct sha256 *out, struct err *err);

/* A file with another hash is ERR_INVALID. shown names it in the message. */
bool sha256_verify(const char *path, const char *expected, const char *shown, struct err *err);

bool sha256_is_valid(const char *hex);

#endif
