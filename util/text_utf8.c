#include "util/text.h"

#define REPLACEMENT_CHARACTER 0xfffd

/* The length of the character at bytes, or of the maximal invalid sequence there. */
static size_t next_sequence(const uint8_t *bytes, size_t len, bool *valid)
{
	uint8_t lead = bytes[0];

	*valid = lead < 0x80;
	if (lead < 0xc2 || lead > 0xf4)
		return 1;

	size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
	/* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
	uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;

	for (size_t i = 1; i < size; i++) {
		if (i == len || bytes[i] < low || bytes[i] > high)
			return i;
		low = 0x80;
		high = 0xbf;
	}
	*valid = true;
	return size;
}

static bool eight_are_ascii(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return !(word & UINT64_C(0x8080808080808080));
}

size_t utf8_valid_prefix(const void *data, size_t len)
{
	const uint8_t *bytes = data;
	size_t at = 0;

	while (at < len) {
		if (len - at >= 8 && eight_are_ascii(bytes + at)) {
			at += 8;
			continue;
		}

		bool valid;
		size_t size = next_sequence(bytes + at, len - at, &valid);

		if (!valid)
			break;
		at += size;
	}
	return at;
}

bool utf8_valid(const void *data, size_t len)
{
	return utf8_valid_prefix(data, len) == len;
}

void utf8_add_code_point(struct buf *out, uint32_t code_point)
{
	static const uint8_t lead[] = { 0x00, 0xc0, 0xe0, 0xf0 };

	if (code_point > 0x10ffff || (code_point >= 0xd800 && code_point < 0xe000))
		code_point = REPLACEMENT_CHARACTER;

	int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

	buf_add_byte(out, (uint8_t)(lead[more] | code_point >> (6 * more)));
	while (more--)
		buf_add_byte(out, 0x80 | (code_point >> (6 * more) & 0x3f));
}

void utf8_add_lossy(struct buf *out, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t at = 0; at < len;) {
		size_t good = utf8_valid_prefix(bytes + at, len - at);
		bool valid;

		buf_add(out, bytes + at, good);
		at += good;
		if (at < len) {
			at += next_sequence(bytes + at, len - at, &valid);
			utf8_add_code_point(out, REPLACEMENT_CHARACTER);
		}
	}
}

static void add_escaped(struct buf *out, const uint8_t *bytes, size_t len, bool keep_layout)
{
	for (size_t at = 0, size; at < len; at += size) {
		const uint8_t *c = bytes + at;
		bool valid;

		size = next_sequence(c, len - at, &valid);
		if (!valid)
			utf8_add_code_point(out, REPLACEMENT_CHARACTER);
		else if (!keep_layout && (*c == '\n' || *c == '\t'))
			buf_add_str(out, *c == '\n' ? "\\n" : "\\t");
		else if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f)
			buf_printf(out, "\\x%02x", *c);
		else if (*c == 0xc2 && c[1] < 0xa0)
			buf_printf(out, "\\u%04x", c[1]);
		else
			buf_add(out, c, size);
	}
}

void text_add_printable(struct buf *out, const void *data, size_t len)
{
	add_escaped(out, data, len, true);
}

void text_add_one_line(struct buf *out, const char *text)
{
	add_escaped(out, (const uint8_t *)text, strlen(text), false);
}
