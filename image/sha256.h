/* SHA-256, as 64 lower-case hex digits. These load OpenSSL. */
#ifndef ESQ_IMAGE_SHA256_H
#define ESQ_IMAGE_SHA256_H

#include "util/err.h"

struct sha256 {
	char hex[65];
};

bool sha256_bytes(const void *data, size_t len, struct sha256 *out, struct err *err);
bool sha256_file(const char *path, struct sha256 *out, struct err *err);

#endif
