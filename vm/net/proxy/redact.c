#include "vm/net/proxy/redact.h"

#include <sodium.h>
#include <string.h>

#define MARKER "[REDACTED]"

static void pass_plain(struct redactor *redactor, const char *data, size_t end, struct buf *out)
{
	if (end <= redactor->passed)
		return;
	buf_add(out, data + redactor->passed, end - redactor->passed);
	redactor->passed = end;
}

static void pass_secret(struct redactor *redactor, size_t end, struct buf *out)
{
	if (end <= redactor->passed)
		return;
	if (redactor->keeps_length) {
		memset(buf_reserve(out, end - redactor->passed), '*', end - redactor->passed);
		buf_commit(out, end - redactor->passed);
	} else {
		size_t count;

		free(matcher_find(redactor->matcher, MARKER, strlen(MARKER), &count));
		buf_add_str(out, count ? "" : MARKER);
	}
	redactor->passed = end;
}

/* Deals with what starts before limit. Returns where the last secret among it ends, or 0. */
static size_t pass(struct redactor *redactor, const char *data, size_t len, size_t limit,
		   struct buf *out)
{
	size_t count, done = 0;
	AUTO(free) struct match *matches = matcher_find(redactor->matcher, data, len, &count);

	for (size_t i = 0; i < count && matches[i].start < limit; i++) {
		if (matches[i].start < done)
			continue;
		pass_plain(redactor, data, matches[i].start, out);
		pass_secret(redactor, matches[i].end, out);
		done = matches[i].end;
	}
	pass_plain(redactor, data, limit, out);
	return done;
}

static void forget(struct redactor *redactor, size_t len)
{
	buf_consume(&redactor->tail, len);
	redactor->passed -= len;
	redactor->aged -= MIN(len, redactor->aged);
}

static size_t pass_tail(struct redactor *redactor, size_t limit, struct buf *out)
{
	return pass(redactor, buf_str(&redactor->tail), redactor->tail.len, limit, out);
}

/* Where a secret could start that goes on past the end, whatever the secrets are. */
static size_t undecided_start(const struct buf *tail, size_t reach)
{
	size_t start = tail->len, first = tail->len - MIN(tail->len, reach);

	while (start > first && tail->data[start - 1] >= ' ' && tail->data[start - 1] <= '~')
		start--;
	return start;
}

void redactor_add(struct redactor *redactor, const void *data, size_t len, struct buf *out)
{
	buf_add(&redactor->tail, data, len);

	size_t undecided = undecided_start(&redactor->tail, matcher_reach(redactor->matcher));
	size_t done = pass_tail(redactor, undecided, out);

	forget(redactor, MAX(done, undecided));
}

bool redactor_holds_back(const struct redactor *redactor)
{
	return redactor->passed < redactor->tail.len;
}

void redactor_age(struct redactor *redactor, struct buf *out)
{
	if (redactor->aged > redactor->passed)
		forget(redactor, pass_tail(redactor, redactor->aged, out));
	redactor->aged = redactor->tail.len;
}

void redactor_finish(struct redactor *redactor, struct buf *out)
{
	pass_tail(redactor, redactor->tail.len, out);
	forget(redactor, redactor->tail.len);
}

void redactor_release(struct redactor *redactor)
{
	buf_release(&redactor->tail);
}

void redact(const struct matcher *matcher, const void *data, size_t len, struct buf *out)
{
	pass(&(struct redactor){ matcher }, data, len, len, out);
}
