#include "agent/trust/stores.h"

#include <string.h>

#include "agent/trust/sha1.h"
#include "mux/guest_network.h"
#include "util/bytes.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* The magic number and the version. The count of entries follows. */
#define JAVA_START "\xfe\xed\xfe\xed\0\0\0\2"
#define JAVA_COUNT_AT 8
#define JAVA_HEADER_SIZE 12
#define JAVA_DATE_SIZE 8

/* The default password in UTF-16, and a phrase that the format prescribes. */
#define JAVA_SALT "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

enum {
	JAVA_PRIVATE_KEY = 1,
	JAVA_CERTIFICATE = 2
};

static bool is_proxy_ca(const char *der, size_t len)
{
	return memmem(der, len, GUEST_CA_NAME, strlen(GUEST_CA_NAME));
}

/* Decodes the next certificate, and moves *rest past it. Returns where it starts, or NULL. */
static const char *next_in_pem(const char **rest, struct buf *der)
{
	const char *start = strstr(*rest, PEM_BEGIN);
	const char *end = start ? strstr(start + strlen(PEM_BEGIN), PEM_END) : NULL;
	unsigned bits = 0, count = 0;

	if (!end)
		return NULL;
	buf_truncate(der, 0);
	for (const char *at = start + strlen(PEM_BEGIN), *all = BASE64; at < end; at++) {
		const char *digit = strchr(all, *at);

		if (!digit)
			continue;
		bits = bits << 6 | (unsigned)(digit - all);
		if ((count += 6) >= 8)
			buf_add_byte(der, (unsigned char)(bits >> (count -= 8)));
	}
	end += strlen(PEM_END);
	*rest = end + (*end == '\n');
	return start;
}

static bool remove_from_pem(struct buf *content)
{
	AUTO(buf_release) struct buf der = { 0 };
	AUTO(buf_release) struct buf kept = { 0 };
	const char *text = buf_str(content), *rest = text, *uncopied = text;

	for (const char *start; (start = next_in_pem(&rest, &der));) {
		if (!is_proxy_ca(buf_str(&der), der.len))
			continue;
		buf_add(&kept, uncopied, (size_t)(start - uncopied));
		uncopied = rest;
	}
	if (uncopied == text)
		return false;
	buf_add(&kept, uncopied, content->len - (size_t)(uncopied - text));
	buf_swap(content, &kept);
	return true;
}

static bool is_java(const struct buf *content)
{
	return content->len >= JAVA_HEADER_SIZE + SHA1_SIZE &&
	       memcmp(content->data, JAVA_START, JAVA_COUNT_AT) == 0;
}

static void java_checksum(const char *data, size_t len, uint8_t digest[SHA1_SIZE])
{
	AUTO(buf_release) struct buf message = { 0 };

	buf_add(&message, JAVA_SALT, sizeof(JAVA_SALT) - 1);
	buf_add(&message, data, len);
	sha1(&message, digest);
}

static void finish_java(struct buf *content, uint32_t count)
{
	uint8_t digest[SHA1_SIZE];

	store_be32(content->data + JAVA_COUNT_AT, count);
	java_checksum(content->data, content->len, digest);
	buf_add(content, digest, sizeof(digest));
}

/* Reading may run past the end, and then gives zeros. */
struct reader {
	const uint8_t *data;
	uint64_t at, end;
};

static uint32_t read_number(struct reader *reader, size_t size)
{
	uint32_t number = 0;

	for (; size--; reader->at++)
		number = number << 8 | (reader->at < reader->end ? reader->data[reader->at] : 0);
	return number;
}

static void skip_field(struct reader *reader, size_t size_of_length)
{
	uint32_t len = read_number(reader, size_of_length);

	reader->at += len;
}

/* Returns its kind, or 0 if it is not whole. */
static uint32_t skip_entry(struct reader *reader)
{
	uint32_t kind = read_number(reader, 4), certificates = 1;

	skip_field(reader, 2);
	reader->at += JAVA_DATE_SIZE;
	if (kind == JAVA_PRIVATE_KEY) {
		skip_field(reader, 4);
		certificates = read_number(reader, 4);
	}
	for (; certificates && reader->at <= reader->end; certificates--) {
		skip_field(reader, 2);
		skip_field(reader, 4);
	}
	return reader->at <= reader->end ? kind : 0;
}

static bool remove_from_java(struct buf *content)
{
	struct reader reader = { (uint8_t *)content->data, JAVA_HEADER_SIZE,
				 content->len - SHA1_SIZE };
	AUTO(buf_release) struct buf kept = { 0 };
	uint32_t count = 0;

	buf_add(&kept, content->data, JAVA_HEADER_SIZE);
	while (reader.at < reader.end) {
		const char *entry = content->data + reader.at;
		uint32_t kind = skip_entry(&reader);

		if (!kind)
			return false;

		size_t len = (size_t)(content->data + reader.at - entry);

		if (kind == JAVA_CERTIFICATE && is_proxy_ca(entry, len))
			continue;
		buf_add(&kept, entry, len);
		count++;
	}
	if (kept.len == reader.end)
		return false;
	finish_java(&kept, count);
	buf_swap(content, &kept);
	return true;
}

bool stores_remove_proxy_ca(struct buf *content)
{
	return is_java(content) ? remove_from_java(content) : remove_from_pem(content);
}

static void add_number(struct buf *out, uint64_t number, size_t size)
{
	while (size--)
		buf_add_byte(out, (unsigned char)(number >> 8 * size));
}

static void add_text(struct buf *out, const char *text)
{
	add_number(out, strlen(text), 2);
	buf_add_str(out, text);
}

static bool has_default_password(const struct buf *content)
{
	uint8_t digest[SHA1_SIZE];

	java_checksum(content->data, content->len - SHA1_SIZE, digest);
	return memcmp(digest, content->data + content->len - SHA1_SIZE, SHA1_SIZE) == 0;
}

bool stores_add_to_java(struct buf *content, const char *pem)
{
	AUTO(buf_release) struct buf der = { 0 };

	if (!content->len)
		buf_add(content, JAVA_START "\0\0\0\0", JAVA_HEADER_SIZE);
	else if (is_java(content) && has_default_password(content))
		buf_truncate(content, content->len - SHA1_SIZE);
	else
		return false;

	uint32_t count = load_be32(content->data + JAVA_COUNT_AT);

	for (; next_in_pem(&pem, &der); count++) {
		AUTO(free) char *alias = xasprintf("esq-%u", count);

		add_number(content, JAVA_CERTIFICATE, 4);
		add_text(content, alias);
		add_number(content, 0, JAVA_DATE_SIZE);
		add_text(content, "X.509");
		add_number(content, der.len, 4);
		buf_add(content, buf_str(&der), der.len);
	}
	finish_java(content, count);
	return true;
}
