#include "image/fetch/index.h"

#include <ctype.h>

#include "image/fetch/download.h"
#include "image/sha256.h"
#include "util/json.h"
#include "util/text.h"

#define MAX_PAGE (8 * MIB)
#define PAGE_TYPES "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
#define HASH_MARK "#sha256="
#define SPACE " \t\r\n\f"

static char *json_link(const char *page, size_t len, const char *file)
{
	struct err ignored = { 0 };
	AUTO(cJSON_Delete) cJSON *root = json_parse(page, len, &ignored);
	const cJSON *files = json_get(root, "files");
	const cJSON *item;

	cJSON_ArrayForEach(item, files) {
		const char *name = json_string(json_get(item, "filename"));
		const char *url = json_string(json_get(item, "url"));
		const char *hash = json_string(json_get(json_get(item, "hashes"), "sha256"));

		/* In the form that an HTML page has. */
		if (name && url && streq(name, file))
			return hash && !strchr(url, '#') ? xasprintf("%s" HASH_MARK "%s", url, hash)
							 : xstrdup(url);
	}
	return NULL;
}

/* The ASCII character that a reference at text stands for, or 0. Sets *end past it. */
static char read_entity(const char *text, const char **end)
{
	static const struct {
		const char *name;
		char value;
	} named[] = { { "&amp;", '&' },
		      { "&lt;", '<' },
		      { "&gt;", '>' },
		      { "&quot;", '"' },
		      { "&apos;", '\'' } };

	for (size_t i = 0; i < ARRAY_SIZE(named); i++) {
		*end = skip_prefix(text, named[i].name);
		if (*end)
			return named[i].value;
	}

	const char *digits = skip_prefix(text, "&#");

	if (!digits)
		return 0;

	bool hex = *digits == 'x' || *digits == 'X';
	char *stop;
	unsigned long value = strtoul(digits + hex, &stop, hex ? 16 : 10);

	if (*stop != ';' || value > 127)
		return 0;
	*end = stop + 1;
	return (char)value;
}

static char *decode_entities(const char *text, size_t len)
{
	AUTO(free) char *copy = xstrndup(text, len);
	struct buf out = { 0 };

	for (const char *at = copy; *at;) {
		const char *end;
		char decoded = read_entity(at, &end);

		buf_add_byte(&out, (unsigned char)(decoded ? decoded : *at));
		at = decoded ? end : at + 1;
	}
	return buf_detach(&out);
}

/* Reads a tag's attributes and leaves *cursor at its end. Returns its href, or NULL. */
static char *read_href(const char **cursor)
{
	const char *at = *cursor;
	char *href = NULL;

	while (at += strspn(at, SPACE "/"), *at && *at != '>') {
		size_t name_len = strcspn(at, SPACE "/=>");
		bool is_href = name_len == 4 && strncasecmp(at, "href", 4) == 0;

		at += name_len;
		at += strspn(at, SPACE);
		if (*at != '=')
			continue;
		at += 1 + strspn(at + 1, SPACE);

		bool quoted = *at == '"' || *at == '\'';
		const char *value = at + quoted;
		size_t len = strcspn(value, !quoted ? SPACE ">" : *at == '"' ? "\"" : "'");

		if (is_href && !href)
			href = decode_entities(value, len);
		at = value + len + (quoted && value[len]);
	}
	*cursor = at;
	return href;
}

/* Whether the last part of the link's path is file, once percent escapes are decoded. */
static bool links_to(const char *link, const char *file)
{
	const char *end = link + strcspn(link, "?#");
	const char *at = end;

	while (at > link && at[-1] != '/')
		at--;
	for (; at < end && *file; file++) {
		char c = *at++;

		if (c == '%' && isxdigit((unsigned char)at[0]) && isxdigit((unsigned char)at[1])) {
			c = (char)strtol((char[]){ at[0], at[1], '\0' }, NULL, 16);
			at += 2;
		}
		if (c != *file)
			return false;
	}
	return at == end && !*file;
}

static char *html_link(const char *page, const char *file)
{
	for (const char *at = strchr(page, '<'); at; at = strchr(at, '<')) {
		at++;
		if (skip_prefix(at, "!--")) {
			while (*at && !skip_prefix(at, "-->"))
				at++;
		} else if ((*at == 'a' || *at == 'A') && isspace((unsigned char)at[1])) {
			at++;

			char *href = read_href(&at);

			if (href && links_to(href, file))
				return href;
			free(href);
		}
	}
	return NULL;
}

char *index_page_link(const char *page, size_t len, const char *file)
{
	AUTO(free) char *copy = xstrndup(page, len);
	const char *after_bom = skip_prefix(copy, "\xef\xbb\xbf");
	const char *text = after_bom ? after_bom : copy;

	/* By content, since a static mirror gets the media type wrong. */
	if (text[strspn(text, SPACE)] == '{')
		return json_link(text, strlen(text), file);
	return html_link(text, file);
}

const char *index_link_sha256(const char *link)
{
	const char *hash = skip_prefix(link + strcspn(link, "#"), HASH_MARK);

	return hash && sha256_is_valid(hash) ? hash : NULL;
}

char *index_find_file(const char *index_url, const char *package, const char *file, struct err *err)
{
	AUTO(free) char *url =
		xasprintf("%s%s%s/", index_url, has_suffix(index_url, "/") ? "" : "/", package);
	AUTO(free) char *final_url = NULL;
	AUTO(buf_release) struct buf page = { 0 };

	if (!download_page(&(struct download){ url, .accept = PAGE_TYPES }, MAX_PAGE, &page,
			   &final_url, err))
		return NULL;

	AUTO(free) char *link = index_page_link(buf_str(&page), page.len, file);

	if (!link) {
		AUTO(free) char *shown = url_without_secrets(url);

		err_set(err, ERR_NOT_FOUND, "%s does not list %s", shown, file);
		return NULL;
	}
	return url_resolve(final_url, link, err);
}
