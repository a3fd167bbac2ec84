#include "vm/net/proxy/range.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "util/strlist.h"
#include "util/text.h"

#define MAX_DIGITS 18
#define NO_END ((uint64_t)INT64_MAX)

static bool take_word(const char **text, const char *word)
{
	bool found = strncasecmp(*text, word, strlen(word)) == 0;

	*text += found ? strlen(word) : 0;
	return found;
}

static bool take_number(const char **text, uint64_t *number)
{
	size_t len = strspn(*text, "0123456789");

	if (!len || len > MAX_DIGITS)
		return false;
	*number = strtoull(*text, NULL, 10);
	*text += len;
	return true;
}

/* A NULL value removes the field. */
static void replace_field(struct http_head *head, const char *name, const char *value)
{
	size_t kept = 0;

	for (size_t i = 0; i < head->field_count; i++) {
		struct http_field field = head->fields[i];

		if (strcasecmp(field.name, name) == 0)
			field.value = take_ptr(&value);
		if (field.value)
			head->fields[kept++] = field;
	}
	head->field_count = kept;
}

static bool read_request(struct range *range, const char *text)
{
	range->last = NO_END;
	if (!take_word(&text, "bytes="))
		return false;
	range->is_suffix = !take_number(&text, &range->first);
	return take_word(&text, "-") && (take_number(&text, &range->last) || !range->is_suffix) &&
	       !*text && range->first <= range->last;
}

static uint64_t widened_first(const struct range *range)
{
	return range->first - MIN(range->first, range->margin);
}

void range_widen(struct range *range, struct http_head *request, size_t margin)
{
	const char *asked = http_field(request, "range");
	char *text = range->request_text;
	const size_t size = sizeof(range->request_text);

	/* Some APIs count their items in this field. */
	if (!asked || !strcasestr(asked, "bytes"))
		return;
	range->margin = margin;

	/* Here it says where to write, as in Azure's storage. */
	if (streq(request->method, "PUT") || streq(request->method, "PATCH"))
		return;
	range->is_widened = read_request(range, asked);
	if (range->is_suffix)
		snprintf(text, size, "bytes=-%" PRIu64, range->last + margin);
	else if (range->last == NO_END)
		snprintf(text, size, "bytes=%" PRIu64 "-", widened_first(range));
	else
		snprintf(text, size, "bytes=%" PRIu64 "-%" PRIu64, widened_first(range),
			 range->last + margin);
	replace_field(request, "range", range->is_widened ? text : NULL);
}

struct part {
	uint64_t first, last, total;
	const char *total_text; /* which may be a star */
};

static bool read_part(const char *text, struct part *part)
{
	part->total = NO_END;
	if (!text || !take_word(&text, "bytes ") || !take_number(&text, &part->first) ||
	    !take_word(&text, "-") || !take_number(&text, &part->last) || !take_word(&text, "/"))
		return false;
	part->total_text = text;
	return (take_word(&text, "*") || take_number(&text, &part->total)) && !*text &&
	       part->first <= part->last && part->last < part->total;
}

bool range_narrow(struct range *range, struct http_head *response)
{
	const char *coding = http_field(response, "content-encoding");
	char *text = range->response_text;
	struct part part;

	if (!range->margin || response->status != 206)
		return true;
	if (!range->is_widened || !read_part(http_field(response, "content-range"), &part) ||
	    (coding && !http_name_in(coding, STRINGS("", "identity"))))
		return false;
	if (range->is_suffix) {
		range->first = part.total - MIN(part.total, range->last);
		range->last = NO_END;
	}

	/* A server may send less than it was asked for, and then its last bytes are the margin. */
	uint64_t end = part.last + 1;

	if (end < part.total)
		end -= MIN(end, range->margin);
	end = MIN(end, range->last + 1);
	if (range->first >= part.total) {
		response->status = 416;
		response->phrase = "Range Not Satisfiable";
		snprintf(text, sizeof(range->response_text), "bytes */%s", part.total_text);
	} else if (part.first <= widened_first(range) && range->first < end) {
		range->skip = range->first - part.first;
		range->left = end - range->first;
		snprintf(text, sizeof(range->response_text), "bytes %" PRIu64 "-%" PRIu64 "/%s",
			 range->first, end - 1, part.total_text);
	} else {
		return false;
	}
	replace_field(response, "content-range", text);
	replace_field(response, "content-length", NULL);
	replace_field(response, "content-md5", NULL);
	replace_field(response, "content-digest", NULL);
	return range->is_cut = true;
}

void range_cut(struct range *range, struct buf *piece)
{
	if (!range->is_cut)
		return;

	size_t skipped = (size_t)MIN(range->skip, piece->len);

	buf_consume(piece, skipped);
	range->skip -= skipped;
	buf_truncate(piece, (size_t)MIN(range->left, piece->len));
	range->left -= piece->len;
}
