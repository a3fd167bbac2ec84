/* The strict check that text passes before cJSON, which is lenient, sees it. For json.c only. */
#ifndef ESQ_UTIL_JSON_SCAN_H
#define ESQ_UTIL_JSON_SCAN_H

#include "util/buf.h"
#include "util/err.h"

/* How a NUL is held inside a tree. */
#define JSON_NUL "\xc0\x80"

/* If the text holds \u0000, rewritten receives a copy with JSON_NUL in its place. */
bool json_scan(const char *text, size_t len, struct buf *rewritten, struct err *err);

/* Fails with the position of a scanned text's key; they count from 1 in the order written. */
bool json_blame_duplicate_key(const char *text, size_t len, size_t key_number, struct err *err);

#endif
