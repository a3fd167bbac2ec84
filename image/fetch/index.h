/* The project pages of a Python package index (PEP 503 and PEP 691). */
#ifndef ESQ_IMAGE_FETCH_INDEX_H
#define ESQ_IMAGE_FETCH_INDEX_H

#include "util/err.h"

/* The address of a package's file, which the caller frees. ERR_NOT_FOUND if it is not listed. */
char *index_find_file(const char *index_url, const char *package, const char *file,
		      struct err *err);

/* The file's link on a JSON or HTML page, perhaps relative; NULL if there is none. No I/O. */
char *index_page_link(const char *page, size_t len, const char *file);

/* The hash that the index gave for such a link or address, or NULL. It points into link. */
const char *index_link_sha256(const char *link);

#endif
