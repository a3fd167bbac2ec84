/* Guest paths as file: URIs. No I/O. */
#ifndef ESQ_SERVE_API_FILE_URI_H
#define ESQ_SERVE_API_FILE_URI_H

#include "util/err.h"

/* The path that a URI names, tidied, for the caller to free. Accepts NULL, as a failure. */
char *file_uri_decode(const char *uri, struct err *err);

char *file_uri_encode(const char *path);

#endif
