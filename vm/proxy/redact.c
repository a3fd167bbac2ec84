#include "vm/proxy/redact.h"

#include <sodium.h>
#include <string.h>

#define MARKER "[REDACTED]"

/* Where one secret next occurs. It is searched for again only once that place is passed. */
struct match {
	const char *secret;
	size_t len;
	size_t at;
};

static void find_next(struct match *match, const char *data, size_t from, size_t len)
{
	const char *found = memmem(data + from, len - from, match->secret, match->len);

	match->at = found ? (size_t)(found - data) : len;
}

/* The leftmost match, and of several there the longest. */
static const struct match *first_match(struct match *matches, size_t count, const char *data,
				       size_t from, size_t len)
{
	const struct match *best = matches;

	for (struct match *match = matches; match < matches + count; match++) {
		if (match->at < from)
			find_next(match, data, from, len);
		if (match->at < best->at || (match->at == best->at && match->len > best->len))
			best = match;
	}
	return best;
}

/* Where the longest tail starts that more data could turn into a secret; len if there is none. */
static size_t undecided_tail(const struct match *matches, size_t count, const char *data,
			     size_t from, size_t len)
{
	size_t tail = len;

	for (const struct match *match = matches; match < matches + count; match++)
		for (size_t at = len - MIN(len - from, match->len - 1); at < tail; at++)
			if (memcmp(data + at, match->secret, len - at) == 0)
				tail = at;
	return tail;
}

/* Returns how much of data it dealt with. */
static size_t replace(const struct strlist *secrets, const char *data, size_t len, bool is_last,
		      struct buf *out)
{
	size_t count = secrets->count;

	if (!count || !len) {
		buf_add(out, data, len);
		return len;
	}

	AUTO(free) struct match *matches = xcalloc(count, sizeof(*matches));
	const char *marker = MARKER;

	for (size_t i = 0; i < count; i++) {
		matches[i] = (struct match){ secrets->items[i], strlen(secrets->items[i]) };
		find_next(&matches[i], data, 0, len);
		if (strstr(MARKER, secrets->items[i]))
			marker = "";
	}

	size_t done = 0;
	size_t tail = is_last ? len : undecided_tail(matches, count, data, 0, len);

	for (const struct match *match;
	     (match = first_match(matches, count, data, done, len))->at < tail;) {
		buf_add(out, data + done, match->at - done);
		buf_add_str(out, marker);
		done = match->at + match->len;
		if (done > tail)
			tail = undecided_tail(matches, count, data, done, len);
	}
	buf_add(out, data + done, tail - done);
	return tail;
}

void redactor_add(struct redactor *redactor, const void *data, size_t len, struct buf *out)
{
	struct buf *held = &redactor->held;

	buf_add(held, data, len);
	buf_consume(held, replace(redactor->secrets, held->data, held->len, false, out));
}

void redactor_finish(struct redactor *redactor, struct buf *out)
{
	redact(redactor->secrets, buf_str(&redactor->held), redactor->held.len, out);
	buf_truncate(&redactor->held, 0);
}

void redactor_release(struct redactor *redactor)
{
	buf_release(&redactor->held);
}

void redact(const struct strlist *secrets, const void *data, size_t len, struct buf *out)
{
	replace(secrets, data, len, true, out);
}

void secrets_release(struct strlist *secrets)
{
	for (size_t i = 0; i < secrets->count; i++)
		sodium_memzero(secrets->items[i], strlen(secrets->items[i]));
	strlist_release(secrets);
}
