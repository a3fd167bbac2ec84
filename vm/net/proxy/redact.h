/* Takes secrets out of what goes to the guest or the log. */
#ifndef ESQ_VM_NET_PROXY_REDACT_H
#define ESQ_VM_NET_PROXY_REDACT_H

#include "vm/net/proxy/matcher.h"

/* One stream. Set matcher, which is borrowed, and zero the rest. */
struct redactor {
	const struct matcher *matcher;
	bool keeps_length; /* writes a star for each byte, in place of one marker */
	struct buf tail; /* the latest bytes, in which a secret may have begun */
	size_t passed, aged; /* how many of them are dealt with, and were there at the last aging */
};

/*
 * Appends data to out with secrets replaced, but holds back the printable bytes at its end, up to
 * the matcher's reach. Holding back only what starts a secret would show the guest that it does.
 */
void redactor_add(struct redactor *redactor, const void *data, size_t len, struct buf *out);

bool redactor_holds_back(const struct redactor *redactor);

/*
 * Appends what was held back at the last call already. If that was the start of a secret, only the
 * rest of it will be replaced.
 */
void redactor_age(struct redactor *redactor, struct buf *out);

/* Ends the stream and appends what was held. The redactor can then take another. */
void redactor_finish(struct redactor *redactor, struct buf *out);

void redactor_release(struct redactor *redactor);

/* The same for a whole text. */
void redact(const struct matcher *matcher, const void *data, size_t len, struct buf *out);

#endif
