#include "vm/net/proxy/origin.h"

#include <stdio.h>

#include "vm/net/proxy/address.h"

#define LABEL_LIMIT 63
#define DIGITS "0123456789"

static const struct {
	const char *prefix;
	uint16_t default_port;
} schemes[] = {
	[SCHEME_HTTP] = { "http://", 80 },
	[SCHEME_HTTPS] = { "https://", 443 },
	[SCHEME_TCP] = { "tcp://", 0 },
};

static bool is_number(const char *label, size_t len)
{
	const char *hex = skip_prefix(label, "0x");

	return hex ? strspn(hex, DIGITS "abcdef") == len - 2 : strspn(label, DIGITS) == len;
}

/* Resolvers read a name made only of numbers, such as 0x7f.1, as an address. */
static bool is_host_name(const char *name)
{
	bool all_numbers = true;

	for (;;) {
		size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz-" DIGITS);

		if (len == 0 || len > LABEL_LIMIT || name[0] == '-' || name[len - 1] == '-')
			return false;
		all_numbers = all_numbers && is_number(name, len);
		if (name[len] != '.')
			return name[len] == '\0' && !all_numbers;
		name += len + 1;
	}
}

static bool is_canonical_v6(const char *text, const struct address *address)
{
	const uint8_t *b = address->bytes;
	char mapped[24];

	if (!strchr(text, ':'))
		return false;
	if (!address_is_v4(address))
		return streq(text, address_format(address).text);

	/* URL libraries disagree on whether a mapped address ends in hex or in dotted form. */
	const char *tail = skip_prefix(text, "::ffff:");

	snprintf(mapped, sizeof(mapped), "%x:%x", b[12] << 8 | b[13], b[14] << 8 | b[15]);
	return tail && (streq(tail, mapped) || streq(tail, address_format(address).text));
}

static bool read_host(const char *host, size_t len, bool bracketed, struct origin *out)
{
	struct address address;

	if (len > HOST_NAME_LIMIT || memchr(host, '\0', len))
		return false;
	memcpy(out->host, host, len);
	out->host[len] = '\0';
	out->is_address = address_parse(out->host, &address);
	if (bracketed)
		return out->is_address && is_canonical_v6(out->host, &address);
	if (out->is_address)
		return streq(out->host, address_format(&address).text);
	return is_host_name(out->host);
}

static bool read_port(const char *text, size_t len, uint16_t *port)
{
	AUTO(free) char *digits = xstrndup(text, len);
	uint64_t value;

	if (strlen(digits) != len || digits[0] == '0' || !parse_uint(digits, 1, UINT16_MAX, &value))
		return false;
	*port = (uint16_t)value;
	return true;
}

bool origin_from_authority(enum scheme scheme, const char *authority, size_t len,
			   struct origin *out)
{
	bool bracketed = len && authority[0] == '[';
	const char *end = authority + len;
	const char *host = authority + bracketed;
	const char *host_end = memchr(authority, bracketed ? ']' : ':', len);

	if (!host_end && bracketed)
		return false;
	if (!host_end)
		host_end = end;

	const char *rest = host_end + bracketed;
	struct origin origin = { .scheme = scheme, .port = schemes[scheme].default_port };

	if (!read_host(host, (size_t)(host_end - host), bracketed, &origin))
		return false;
	if (rest < end &&
	    (*rest != ':' || !read_port(rest + 1, (size_t)(end - rest - 1), &origin.port)))
		return false;
	if (!origin.port)
		return false;
	if (origin.port == schemes[scheme].default_port)
		end = rest;
	snprintf(origin.text, sizeof(origin.text), "%s%.*s", schemes[scheme].prefix,
		 (int)(end - authority), authority);
	*out = origin;
	return true;
}

const char *origin_from_url(const char *url, struct origin *out)
{
	enum scheme scheme = skip_prefix(url, "https:") ? SCHEME_HTTPS : SCHEME_HTTP;
	const char *authority = skip_prefix(url, schemes[scheme].prefix);

	if (!authority)
		return NULL;

	size_t len = strcspn(authority, "/?#");

	return origin_from_authority(scheme, authority, len, out) ? authority + len : NULL;
}

struct origin origin_with_scheme(const struct origin *origin, enum scheme scheme)
{
	AUTO(free) char *authority = xasprintf(strchr(origin->host, ':') ? "[%s]:%u" : "%s:%u",
					       origin->host, origin->port);
	struct origin changed = { .scheme = scheme };

	origin_from_authority(scheme, authority, strlen(authority), &changed);
	return changed;
}

const char *origin_authority(const struct origin *origin)
{
	return origin->text + strlen(schemes[origin->scheme].prefix);
}

bool is_subdomain(const char *host, const char *parent)
{
	size_t len = strlen(host);
	size_t parent_len = strlen(parent);

	return len > parent_len && host[len - parent_len - 1] == '.' && has_suffix(host, parent);
}
