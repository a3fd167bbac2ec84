/*
 * Command output crosses the server as base64. libsodium's constant-time codec would cap that at
 * about 120 MB/s, and OpenSSL's costs every client the time to load it.
 */
#include "util/text.h"

#include <pthread.h>

#define NOT_A_DIGIT 0xff

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static uint8_t digit_values[256];

static void encode_group(char *to, const uint8_t *from)
{
	uint32_t group = (uint32_t)from[0] << 16 | (uint32_t)from[1] << 8 | from[2];

	to[0] = digits[group >> 18];
	to[1] = digits[group >> 12 & 63];
	to[2] = digits[group >> 6 & 63];
	to[3] = digits[group & 63];
}

void base64_encode(struct buf *out, const void *data, size_t len)
{
	size_t size = (len + 2) / 3 * 4;
	char *to = buf_reserve(out, size);
	const uint8_t *from = data;

	for (; len >= 3; len -= 3, from += 3, to += 4)
		encode_group(to, from);
	if (len) {
		encode_group(to, (uint8_t[]){ from[0], len == 2 ? from[1] : 0, 0 });
		memset(to + 1 + len, '=', 3 - len);
	}
	buf_commit(out, size);
}

static void fill_digit_values(void)
{
	memset(digit_values, NOT_A_DIGIT, sizeof(digit_values));
	for (uint8_t value = 0; value < 64; value++)
		digit_values[(uint8_t)digits[value]] = value;
}

static inline bool decode_group(uint8_t *to, const uint8_t *from)
{
	uint32_t a = digit_values[from[0]], b = digit_values[from[1]];
	uint32_t c = digit_values[from[2]], d = digit_values[from[3]];
	uint32_t group = a << 18 | b << 12 | c << 6 | d;

	to[0] = (uint8_t)(group >> 16);
	to[1] = (uint8_t)(group >> 8);
	to[2] = (uint8_t)group;
	return (a | b | c | d) < 64;
}

bool base64_decode(struct buf *out, const char *text, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!len || len % 4)
		return !len;
	pthread_once(&once, fill_digit_values);

	size_t padding = text[len - 1] != '=' ? 0 : text[len - 2] != '=' ? 1 : 2;
	uint8_t *to = (uint8_t *)buf_reserve(out, len / 4 * 3);
	uint8_t last[] = { 'A', 'A', 'A', 'A' };
	bool valid = true;

	for (size_t at = 0; at < len - 4; at += 4, to += 3)
		valid &= decode_group(to, (const uint8_t *)text + at);
	memcpy(last, text + len - 4, 4 - padding);
	valid &= decode_group(to, last);
	/* In the canonical form, the bits that padding leaves over are zero. */
	valid &= !padding || !to[3 - padding];
	buf_commit(out, valid ? len / 4 * 3 - padding : 0);
	return valid;
}
