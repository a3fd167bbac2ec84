#include "serve/http/access.h"

#include <sodium.h>
#include <strings.h>

#include "util/strlist.h"
#include "util/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ!#$%&'*+-.^_`|~"

size_t headers_count(const struct headers *headers, const char *name)
{
	size_t count = 0;

	for (size_t i = 0; i < headers->count; i++)
		count += strcasecmp(headers->items[i].name, name) == 0;
	return count;
}

const char *headers_get(const struct headers *headers, const char *name)
{
	const char *value = NULL;

	for (size_t i = 0; i < headers->count; i++) {
		if (strcasecmp(headers->items[i].name, name) != 0)
			continue;
		if (value)
			return NULL;
		value = headers->items[i].value;
	}
	return value;
}

static void split_list(const char *list, struct strlist *words)
{
	do {
		list += strspn(list, " \t");

		size_t span = strcspn(list, ",");
		size_t len = span;

		while (len && (list[len - 1] == ' ' || list[len - 1] == '\t'))
			len--;
		strlist_add_owned(words, xstrndup(list, len));
		list += span;
	} while (*list++);
}

bool headers_list(const struct headers *headers, const char *name, const char *word)
{
	AUTO(strlist_release) struct strlist words = { 0 };

	for (size_t i = 0; i < headers->count; i++)
		if (strcasecmp(headers->items[i].name, name) == 0)
			split_list(headers->items[i].value, &words);
	for (size_t i = 0; i < words.count; i++)
		if (strcasecmp(words.items[i], word) == 0)
			return true;
	return false;
}

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool has_control_character(const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if ((*at < ' ' && *at != '\t') || *at == 0x7f)
			return true;
	return false;
}

bool headers_check_syntax(const struct headers *headers, struct err *err)
{
	for (size_t i = 0; i < headers->count; i++) {
		if (!is_made_of(headers->items[i].name, NAME_CHARACTERS))
			return err_set(err, ERR_INVALID, "a header has a malformed name");
		if (has_control_character(headers->items[i].value))
			return err_set(err, ERR_INVALID, "a header holds a control character");
	}

	const char *length = headers_get(headers, "Content-Length");
	const char *coding = headers_get(headers, "Transfer-Encoding");

	if (headers_count(headers, "Content-Length") + headers_count(headers, "Transfer-Encoding") >
	    1)
		return err_set(err, ERR_INVALID,
			       "send one Content-Length or one Transfer-Encoding, not several");
	if (length && !is_made_of(length, DIGITS))
		return err_set(err, ERR_INVALID, "Content-Length is not a number");
	if (coding && strcasecmp(coding, "chunked") != 0)
		return err_set(err, ERR_INVALID, "the only Transfer-Encoding taken is chunked");
	return true;
}

static void make_token(char *token, size_t size)
{
	unsigned char bytes[32];

	randombytes_buf(bytes, sizeof(bytes));
	sodium_bin2base64(token, size, bytes, sizeof(bytes),
			  sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}

void access_tokens_init(struct access_tokens *tokens)
{
	make_token(tokens->terminal, sizeof(tokens->terminal));
	make_token(tokens->proxy, sizeof(tokens->proxy));
	make_token(tokens->page_key, sizeof(tokens->page_key));
}

static bool is_token(const char *offered, const char *token)
{
	size_t len = strlen(token);

	return offered && strlen(offered) == len && sodium_memcmp(offered, token, len) == 0;
}

/* Any other name could be one that a web page has pointed at 127.0.0.1. */
static bool is_loopback_host(const char *host)
{
	static const char *const names[] = { "localhost", "127.0.0.1", "[::1]" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		size_t len = strlen(names[i]);
		uint64_t port;

		if (strncasecmp(host, names[i], len) == 0)
			return !host[len] ||
			       (host[len] == ':' && parse_uint(host + len + 1, 1, 65535, &port));
	}
	return false;
}

static bool is_own_origin(const struct headers *headers, const char *host)
{
	const char *origin = headers_get(headers, "Origin");
	const char *authority = origin ? skip_prefix(origin, "http://") : NULL;

	return authority && streq(authority, host);
}

static bool has_fetch_metadata(const struct headers *headers)
{
	for (size_t i = 0; i < headers->count; i++)
		if (strncasecmp(headers->items[i].name, "Sec-Fetch-", strlen("Sec-Fetch-")) == 0)
			return true;
	return false;
}

/* "none" is an address that the user typed, which never comes with a token. */
static bool is_allowed_site(const struct headers *headers, enum access_rule rule)
{
	const char *site = headers_get(headers, "Sec-Fetch-Site");

	if (!site)
		return headers_count(headers, "Sec-Fetch-Site") == 0;
	if (streq(site, "none"))
		return rule == ACCESS_PROGRAMS || rule == ACCESS_PAGE;
	return streq(site, "same-origin");
}

/* The caller frees it. */
static char *token_in_subprotocol(const struct headers *headers, const char *prefix)
{
	const char *list = headers_get(headers, "Sec-WebSocket-Protocol");
	AUTO(strlist_release) struct strlist offers = { 0 };

	if (list)
		split_list(list, &offers);
	if (offers.count != 2 || !strlist_contains(&offers, TERMINAL_SUBPROTOCOL))
		return NULL;

	const char *token = skip_prefix(
		offers.items[streq(offers.items[0], TERMINAL_SUBPROTOCOL) ? 1 : 0], prefix);

	return token ? xstrdup(token) : NULL;
}

static bool offers_token(const struct headers *headers, const char *prefix, const char *token)
{
	AUTO(free) char *offered = token_in_subprotocol(headers, prefix);

	return is_token(offered, token);
}

char *access_offered_page_key(const struct headers *headers)
{
	const char *key = headers_get(headers, "X-Esq-Key");

	return key ? xstrdup(key) : token_in_subprotocol(headers, "esq-key.");
}

bool access_has_page_key(const struct headers *headers, const struct access_tokens *tokens)
{
	AUTO(free) char *offered = access_offered_page_key(headers);

	return is_token(offered, tokens->page_key);
}

bool access_check(const struct headers *headers, enum access_rule rule,
		  const struct access_tokens *tokens, bool on_unix_socket, struct err *err)
{
	const char *host = headers_get(headers, "Host");
	bool has_origin = headers_count(headers, "Origin") > 0;

	if (!host || !is_loopback_host(host))
		return err_set(err, ERR_INVALID, "send one Host: localhost, 127.0.0.1 or [::1]");
	if (has_origin && rule == ACCESS_PROGRAMS)
		return err_set(err, ERR_INVALID, "this route takes no request with an Origin");
	if ((has_origin && !is_own_origin(headers, host)) || !is_allowed_site(headers, rule))
		return err_set(err, ERR_INVALID, "requests from other sites are refused");
	if (rule == ACCESS_TERMINAL && (has_origin || has_fetch_metadata(headers)) &&
	    !(has_origin && offers_token(headers, "sandbox-token.", tokens->terminal)))
		return err_set(err, ERR_INVALID,
			       "a browser must send its Origin and offer the terminal's token");
	if (rule == ACCESS_PROXY_TOKEN && !on_unix_socket &&
	    !is_token(headers_get(headers, "X-Proxy-Token"), tokens->proxy))
		return err_set(err, ERR_INVALID, "X-Proxy-Token is missing or wrong");
	if (rule == ACCESS_PAGE_KEY && !access_has_page_key(headers, tokens)) {
		err_set(err, ERR_INVALID, "the page key is missing or wrong");
		return err_hint(err, "open the pageUrl that esq serve printed");
	}
	return true;
}
