#include "image/portable/s3_reply.h"

#include <stdio.h>
#include <time.h>

#include "util/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MAX_CODE 64

bool object_name_is_plain(const char *name)
{
	return *name && *name != '.' && !name[strspn(name, LETTERS "0123456789._-")];
}

/* The content of the next such element, as it is written, and moves *xml past it. */
static char *next_element(const char **xml, const char *name)
{
	AUTO(free) char *opening = xasprintf("<%s>", name);
	AUTO(free) char *closing = xasprintf("</%s>", name);
	const char *start = strstr(*xml, opening);
	const char *end = start ? strstr(start, closing) : NULL;

	if (!end)
		return NULL;
	*xml = end;
	start += strlen(opening);
	return xstrndup(start, (size_t)(end - start));
}

/* "" if there is no such element. */
static char *text_in(const char *xml, const char *name)
{
	static const char *const entities[][2] = {
		{ "&amp;", "&" },  { "&lt;", "<" },   { "&gt;", ">" },  { "&quot;", "\"" },
		{ "&apos;", "'" }, { "&#34;", "\"" }, { "&#39;", "'" },
	};
	AUTO(free) char *written = next_element(&xml, name);
	struct buf text = { 0 };

	for (const char *at = written; at && *at;) {
		size_t i = 0;

		while (i < ARRAY_SIZE(entities) && !skip_prefix(at, entities[i][0]))
			i++;
		buf_add(&text, i < ARRAY_SIZE(entities) ? entities[i][1] : at, 1);
		at += i < ARRAY_SIZE(entities) ? strlen(entities[i][0]) : 1;
	}
	return buf_detach(&text);
}

char *s3_error_code(const char *xml)
{
	char *code = text_in(xml, "Code");

	if (strlen(code) > MAX_CODE || code[strspn(code, LETTERS "0123456789.")])
		*code = '\0';
	return code;
}

static bool refuse(struct err *err)
{
	err_set(err, ERR_FAILED, "the server's answer is no listing of a bucket");
	return err_hint(err, "check that AWS_ENDPOINT_URL names an S3 server");
}

static bool read_object(const char *xml, const char *prefix, objects_visit_fn *visit, void *context,
			struct err *err)
{
	AUTO(free) char *key = text_in(xml, "Key");
	AUTO(free) char *size = text_in(xml, "Size");
	AUTO(free) char *modified = text_in(xml, "LastModified");
	struct object_info object = { skip_prefix(key, prefix) };
	struct tm time = { 0 };

	if (!*key || !parse_uint(size, 0, UINT64_MAX, &object.bytes) ||
	    !strptime(modified, "%Y-%m-%dT%H:%M:%S", &time))
		return refuse(err);
	object.modified = timegm(&time);
	return !object.name || !object_name_is_plain(object.name) || visit(&object, context, err);
}

bool s3_read_listing(const char *xml, const char *prefix, objects_visit_fn *visit, void *context,
		     char **next, struct err *err)
{
	AUTO(free) char *truncated = text_in(xml, "IsTruncated");
	AUTO(free) char *token = text_in(xml, "NextContinuationToken");
	bool has_more = streq(truncated, "true");

	/* A listing that seemed shorter than it is would let parts in use be collected. */
	if (!strstr(xml, "</ListBucketResult>") ||
	    (has_more ? !*token : !streq(truncated, "false")))
		return refuse(err);
	for (char *object; (object = next_element(&xml, "Contents"));) {
		bool goes_on = read_object(object, prefix, visit, context, err);

		free(object);
		if (!goes_on)
			return false;
	}
	*next = has_more ? take_ptr(&token) : NULL;
	return true;
}
