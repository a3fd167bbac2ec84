/* Takes secrets out of what goes to the guest or the log. */
#ifndef ESQ_VM_PROXY_REDACT_H
#define ESQ_VM_PROXY_REDACT_H

#include "util/buf.h"
#include "util/strlist.h"

/* One stream. Set secrets, which is borrowed and holds no empty string, and zero the rest. */
struct redactor {
	const struct strlist *secrets;
	struct buf held;
};

/* Appends data to out with secrets replaced, but holds back a tail that could start one. */
void redactor_add(struct redactor *redactor, const void *data, size_t len, struct buf *out);

/* Ends the stream and appends what was held. The redactor can then take another. */
void redactor_finish(struct redactor *redactor, struct buf *out);

void redactor_release(struct redactor *redactor);

/* The same for a whole text. */
void redact(const struct strlist *secrets, const void *data, size_t len, struct buf *out);

/* Overwrites the strings before it frees them. */
void secrets_release(struct strlist *secrets);
#define auto_secrets_release secrets_release

#endif
