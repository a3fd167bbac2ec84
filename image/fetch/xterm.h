/* xterm.js, which draws the page's shell: one known npm tarball, fetched on first use. */
#ifndef ESQ_IMAGE_FETCH_XTERM_H
#define ESQ_IMAGE_FETCH_XTERM_H

#include "image/store.h"
#include "util/buf.h"

/* Blocks until it is in the cache. It comes from the store's wheel folder, else from npm. */
bool xterm_ensure(const struct store *store, struct err *err);

/* Appends xterm.mjs or xterm.css. ERR_NOT_FOUND for another name, or before xterm_ensure. */
bool xterm_read(const struct store *store, const char *name, struct buf *out, struct err *err);

#endif
