/* Strings, UTF-8, numbers and encodings. */
#ifndef ESQ_UTIL_TEXT_H
#define ESQ_UTIL_TEXT_H

#include <string.h>

#include "util/buf.h"

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows prefix in text, or NULL if text does not start with it. */
const char *skip_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);

/* words has spaces between them. */
bool word_is_listed(const char *word, const char *words);

/* given, or if that is NULL the variable's value; NULL in place of an empty text. */
const char *given_or_env(const char *given, const char *variable);
/* Whether the len bytes match [A-Za-z_][A-Za-z0-9_]*. */
bool is_variable_name(const char *name, size_t len);

static inline bool utf8_is_continuation(char byte)
{
	return (byte & 0xc0) == 0x80;
}

bool utf8_valid(const void *data, size_t len);

/* How many bytes at the start of data are whole, valid characters. */
size_t utf8_valid_prefix(const void *data, size_t len);

void utf8_add_code_point(struct buf *out, uint32_t code_point);

/* Appends data, with U+FFFD for each maximal invalid sequence. */
void utf8_add_lossy(struct buf *out, const void *data, size_t len);

/* The same, with each control character but tab and newline escaped, so a terminal obeys none. */
void text_add_printable(struct buf *out, const void *data, size_t len);

/* The same, with tab and newline escaped too. */
void text_add_one_line(struct buf *out, const char *text);

/* Appends word quoted for a POSIX shell, if it needs quotes. */
void text_add_shell_quoted(struct buf *out, const char *word);

/* Decimal digits only, from min to max. */
bool parse_uint(const char *text, uint64_t min, uint64_t max, uint64_t *out);

/* A size such as 2048 (MiB), 512M, 1.5G or 2GiB, rounded down to whole MiB. */
bool parse_size_mib(const char *text, uint64_t *mib);

/* A time above zero, such as 30 or 0.5 (seconds), 30s, 10m, 2h or 1d, in milliseconds. */
bool parse_seconds(const char *text, int64_t *ms);

/* Such as "81.7 MiB". */
struct short_text {
	char text[40];
};
struct short_text format_size(uint64_t bytes);

/* UTC, as 2026-01-02T03:04:05Z. */
struct short_text format_time(int64_t unix_seconds);

/* The candidate that a mistyped word most likely meant, or NULL if none is close. */
const char *nearest_word(const char *word, const char *const *candidates);

/* Padded base64. Decoding takes the canonical form only, and appends nothing on failure. */
void base64_encode(struct buf *out, const void *data, size_t len);
bool base64_decode(struct buf *out, const char *text, size_t len);

/* A hash of data as 32 hex digits, to name a cache entry. */
struct short_text short_digest(const void *data, size_t len);

#endif
