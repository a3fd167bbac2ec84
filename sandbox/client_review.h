/* A client's side of a review of copy-on-write mounts. */
#ifndef ESQ_SANDBOX_CLIENT_REVIEW_H
#define ESQ_SANDBOX_CLIENT_REVIEW_H

#include "sandbox/client.h"

/*
 * Like client_use, but it also finds an unnamed sandbox, a private one too, whose copy-on-write
 * mount holds the current directory. The name of its folder picks one of several.
 */
struct client *client_for_review(const char *name, struct err *err);

/* Posts a diff or an apply, and asks to have what git ignores only counted in the result. */
cJSON *client_request_folded(const struct client *client, const char *route, cJSON *body,
			     struct err *err);

#endif
