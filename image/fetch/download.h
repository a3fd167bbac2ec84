/*
 * HTTP and HTTPS downloads, through the host's proxy and with its CA settings. These block, and
 * retry what may be a passing fault. An address that the server does not have is ERR_NOT_FOUND.
 */
#ifndef ESQ_IMAGE_FETCH_DOWNLOAD_H
#define ESQ_IMAGE_FETCH_DOWNLOAD_H

#include "util/buf.h"
#include "util/err.h"

/* Why a server said no. */
struct http_refusal {
	long status;
	char challenge[2048]; /* its WWW-Authenticate field; empty from another origin */
};

/* All but the address may be zero. */
struct download {
	const char *url;
	const char *label; /* for a file's progress bar */
	uint64_t size; /* a file's, or 0 if it is unknown */
	const char *sha256; /* NULL leaves a file unchecked */
	const char *accept;
	const char *authorization; /* the field's value; it follows no redirect to another origin */
	struct http_refusal *refusal; /* filled on failure */
	void (*adjust)(void *curl,
		       const void *context); /* has the last word on libcurl's options */
	const void *context;
};

/* Fetches a page. *final_url, unless that is NULL, is its address after any redirects; free it. */
bool download_page(const struct download *download, size_t max_bytes, struct buf *page,
		   char **final_url, struct err *err);

/*
 * Completes the file at path, going on from what it holds, and verifies it. What arrived stays
 * there after a failure. A wrong hash is ERR_INVALID.
 */
bool download_file(const struct download *download, const char *path, struct err *err);

/*
 * The address that a link on the page at base leads to, or NULL if there is none. It gets base's
 * user and password only if it is on the same origin. The caller frees it.
 */
char *url_resolve(const char *base, const char *link, struct err *err);

/* The address without its user, password and query, for a message. The caller frees it. */
char *url_without_secrets(const char *url);

/* For other users of libcurl: the CAs that the variables name, and which failures to retry. */
bool download_trust_host_cas(void *curl, struct err *err);
bool download_may_pass(int curl_code, long status);

bool url_is_https(const char *url);
bool challenge_is_bearer(const char *challenge);

/* The registry that npm's variable names, or NULL. */
const char *given_npm_registry(void);

#endif
