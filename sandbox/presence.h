/* Who is using a sandbox, so that the command that started it knows whether to stop it. */
#ifndef ESQ_SANDBOX_PRESENCE_H
#define ESQ_SANDBOX_PRESENCE_H

#include "util/err.h"

/*
 * A descriptor that counts as a user of the sandbox in dir until it is closed, or -1. Blocks while
 * the last user is stopping the sandbox.
 */
int presence_take(const char *dir, struct err *err);

/* Whether no other is held. If so, newcomers wait until this one is closed. */
bool presence_is_last(int presence);

/* The same for one that is no user, and never blocks. The caller closes *presence, which may be -1.
 */
bool presence_is_vacant(const char *dir, int *presence);

/* Uses that outlast the client that began them. */
enum presence_mark {
	MARK_KEPT, /* someone asked for it to stay running */
	MARK_DETACHED, /* a detached command was started */
	MARK_COUNT,
};

void presence_mark(const char *dir, enum presence_mark mark);
bool presence_has_mark(const char *dir, enum presence_mark mark);

/* For whoever holds a stopped sandbox's lock, and will start it. */
void presence_clear_marks(const char *dir);

#endif
