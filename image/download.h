/*
 * HTTP and HTTPS downloads, through the host's proxy and with its CA settings. These block, and
 * retry what may be a passing fault. An address that the server does not have is ERR_NOT_FOUND.
 */
#ifndef ESQ_IMAGE_DOWNLOAD_H
#define ESQ_IMAGE_DOWNLOAD_H

#include "util/buf.h"
#include "util/err.h"

/* Fetches a page. *final_url, which the caller frees, is its address after any redirects. */
bool download_page(const char *url, const char *accept, size_t max_bytes, struct buf *page,
		   char **final_url, struct err *err);

/*
 * Completes the file at path to size bytes, going on from what it holds. What arrived stays there
 * after a network failure. The caller verifies the content.
 */
bool download_file(const char *url, const char *path, uint64_t size, const char *label,
		   struct err *err);

/*
 * The address that a link on the page at base leads to, or NULL if there is none. It gets base's
 * user and password only if it is on the same origin. The caller frees it.
 */
char *url_resolve(const char *base, const char *link, struct err *err);

/* The address without its user, password and query, for a message. The caller frees it. */
char *url_without_secrets(const char *url);

#endif
