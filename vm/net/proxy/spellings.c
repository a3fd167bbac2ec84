#include "vm/net/proxy/spellings.h"

#include <ctype.h>
#include <sodium.h>

#include "util/text.h"

/* The base64 of a shorter one would turn up in other data by chance. */
#define MIN_BASE64_SECRET 8

static void add_once(struct buf *spelling, struct strlist *out)
{
	if (!strlist_contains(out, spelling->data))
		strlist_add(out, spelling->data);
	sodium_memzero(spelling->data, spelling->len);
	buf_truncate(spelling, 0);
}

static void add_with_backslashes(struct buf *text, const char *secret, const char *escaped)
{
	for (; *secret; secret++) {
		if (strchr(escaped, *secret))
			buf_add_byte(text, '\\');
		buf_add(text, secret, 1);
	}
}

struct url_style {
	const char *kept, *digits;
	bool space_is_plus;
};

static void add_with_percents(struct buf *text, const char *secret, const struct url_style *style)
{
	for (const unsigned char *at = (const unsigned char *)secret; *at; at++) {
		const char escape[] = { '%', style->digits[*at / 16], style->digits[*at % 16] };

		if (isalnum(*at) || strchr(style->kept, *at))
			buf_add_byte(text, *at);
		else if (*at == ' ' && style->space_is_plus)
			buf_add_byte(text, '+');
		else
			buf_add(text, escape, sizeof(escape));
	}
}

/* The characters that the secret alone decides, when lead bytes of their group come before it. */
static void add_as_base64(struct buf *text, const char *secret, size_t lead, const char *last_two)
{
	AUTO(buf_release) struct buf bytes = { 0 };

	buf_add(&bytes, "  ", lead);
	buf_add_str(&bytes, secret);
	base64_encode(text, bytes.data, bytes.len);
	buf_truncate(text, bytes.len * 8 / 6);
	buf_consume(text, (lead * 8 + 5) / 6);
	for (char *at = text->data; *at; at++)
		if (*at == '+' || *at == '/')
			*at = last_two[*at == '/'];
	sodium_memzero(bytes.data, bytes.len);
}

void spellings_add(const char *secret, struct strlist *out)
{
	static const char *const escaped[] = { "", "\"\\", "\"\\/" };
	static const char upper[] = "0123456789ABCDEF", lower[] = "0123456789abcdef";
	static const struct url_style styles[] = {
		{ "-._~", upper },  { "-._~", lower },      { "-._~", upper, true },
		{ "-._~/", upper }, { "-._~!'()*", upper },
	};
	AUTO(buf_release) struct buf text = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(escaped); i++) {
		add_with_backslashes(&text, secret, escaped[i]);
		add_once(&text, out);
	}
	for (size_t i = 0; i < ARRAY_SIZE(styles); i++) {
		add_with_percents(&text, secret, &styles[i]);
		add_once(&text, out);
	}
	for (size_t i = 0; i < 6 && strlen(secret) >= MIN_BASE64_SECRET; i++) {
		add_as_base64(&text, secret, i % 3, i < 3 ? "+/" : "-_");
		add_once(&text, out);
	}
}
