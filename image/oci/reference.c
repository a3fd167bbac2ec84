#include "image/oci/reference.h"

#include <ctype.h>
#include <stdio.h>

#include "image/sha256.h"
#include "util/text.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SET(field, ...) ((size_t)snprintf(field, sizeof(field), __VA_ARGS__) < sizeof(field))

const char *oci_digest_hex(const char *digest)
{
	const char *hex = digest ? skip_prefix(digest, "sha256:") : NULL;

	return hex && sha256_is_valid(hex) ? hex : NULL;
}

/* Whether text is only of these characters, and starts with a letter, a digit or an underscore. */
static bool is_word(const char *text, size_t len, const char *allowed)
{
	return len && strspn(text, allowed) >= len &&
	       (isalnum((unsigned char)*text) || *text == '_');
}

/* Its length, or 0 if the first part is no host. */
static size_t registry_length(const char *text)
{
	size_t len = strcspn(text, "/");
	bool like_a_host = strcspn(text, ".:") < len || skip_prefix(text, "localhost/");

	return text[len] && like_a_host && is_word(text, len, LETTERS_AND_DIGITS ".:-") ? len : 0;
}

static bool is_repository(const char *name, size_t len)
{
	for (size_t at = 0, part; at <= len; at += part + 1) {
		part = MIN(strcspn(name + at, "/"), len - at);
		if (!is_word(name + at, part, LOWER_AND_DIGITS "._-"))
			return false;
	}
	return true;
}

static bool read_version(const char *text, struct oci_reference *out)
{
	const char *digest = strchr(text, '@');
	size_t tag_len = *text == ':' ? strcspn(text + 1, "@") : 0;

	if (*text == ':' && !is_word(text + 1, tag_len, LETTERS_AND_DIGITS "._-"))
		return false;
	if (digest)
		return oci_digest_hex(digest + 1) && SET(out->version, "%s", digest + 1);
	return SET(out->version, "%s", tag_len ? text + 1 : "latest");
}

bool oci_reference_parse(const char *text, struct oci_reference *out)
{
	const char *after_scheme = skip_prefix(text, "docker://");
	const char *start = after_scheme ? after_scheme : text;
	size_t host_len = registry_length(start);
	const char *name = start + host_len + (host_len > 0);
	size_t name_len = strcspn(name, ":@");

	if ((!after_scheme && !host_len && !name[name_len]) || !is_repository(name, name_len) ||
	    !SET(out->registry, "%.*s", (int)host_len, start))
		return false;
	if (!host_len || streq(out->registry, "index." DOCKER_HUB))
		strcpy(out->registry, DOCKER_HUB);

	bool official = streq(out->registry, DOCKER_HUB) && !memchr(name, '/', name_len);

	return SET(out->repository, "%s%.*s", official ? "library/" : "", (int)name_len, name) &&
	       read_version(name + name_len, out);
}

static const char *read_value(const char *at, struct buf *value)
{
	if (*at != '"') {
		buf_add(value, at, strcspn(at, ", "));
		return at + value->len;
	}
	for (at++; *at && *at != '"'; at++) {
		at += *at == '\\' && at[1];
		buf_add_byte(value, (unsigned char)*at);
	}
	return at + (*at == '"');
}

char *oci_challenge_value(const char *challenge, const char *name)
{
	for (const char *at = challenge; at += strspn(at, ", "), *at;) {
		AUTO(buf_release) struct buf value = { 0 };
		size_t len = strcspn(at, "=, ");
		bool wanted = len == strlen(name) && strncasecmp(at, name, len) == 0;

		at += len;
		if (*at != '=')
			continue;
		at = read_value(at + 1, &value);
		if (wanted)
			return buf_detach(&value);
	}
	return NULL;
}
