/*
 * Finds secrets, in any of their spellings. A guest can time this on bytes of its choice, so bytes
 * that match the start of a secret, or any other short part, take the same steps as any others.
 */
#ifndef ESQ_VM_NET_PROXY_MATCHER_H
#define ESQ_VM_NET_PROXY_MATCHER_H

#include "util/buf.h"
#include "util/strlist.h"

struct matcher;

/* The secrets are printable ASCII, and none is empty. There may be none. */
struct matcher *matcher_new(const struct strlist *secrets);
void matcher_free(struct matcher *matcher);
DEFINE_AUTO(matcher_free, struct matcher *)

/* No match is this long. It is rounded far up, so a guest may learn it; 0 with no secrets. */
size_t matcher_reach(const struct matcher *matcher);

struct match {
	size_t start, end;
};

/* Every match, overlapping ones too: leftmost first, then longest. The caller frees them. */
struct match *matcher_find(const struct matcher *matcher, const char *data, size_t len,
			   size_t *count);

/* Whether the text holds a match, in any case. */
bool matcher_occurs_in(const struct matcher *matcher, const char *text);

/* Overwrites the strings before it frees them. */
void secrets_release(struct strlist *secrets);
#define auto_secrets_release secrets_release

#endif
