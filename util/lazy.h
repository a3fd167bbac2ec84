/*
 * Linking the large libraries would add about 14 ms to every start, so they load on first use.
 * Call lazy_load, then use the library's functions by their own names: the build finds the names
 * in use and makes a jump stub for each (util/lazy-symbols.sh).
 */
#ifndef ESQ_UTIL_LAZY_H
#define ESQ_UTIL_LAZY_H

#include "util/err.h"

enum lazy_library {
	LAZY_CURL,
	LAZY_ARCHIVE,
	LAZY_MICROHTTPD,
	LAZY_CRYPTO,
	LAZY_SSL, /* also loads LAZY_CRYPTO */
	LAZY_Z,
	LAZY_UTF8PROC,
};

/* Any thread may call this, any number of times. */
bool lazy_load(enum lazy_library library, struct err *err);

#endif
