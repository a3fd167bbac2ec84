/*
 * The users of the host who may connect to this process's TCP port, of which it has one at most.
 * Its own user and root always may. Any thread may call.
 */
#ifndef ESQ_SERVE_HTTP_ALLOWED_USERS_H
#define ESQ_SERVE_HTTP_ALLOWED_USERS_H

#include "util/err.h"

/* Each word is a user's name or id, or * for any client. The list ends with NULL. */
bool allowed_users_check(const char *const *words, struct err *err);

/* Puts these in the place of the further users so far. A failure changes nothing. */
bool allowed_users_set(const char *const *words, struct err *err);

/* Judges an accepted socket. ERR_BUSY means that there was no descriptor to ask with. */
bool allowed_users_admit(int socket, struct err *err);

#endif
