/*
 * The page that shows a sandbox's screen to a person. It has a port and a key of its own, since the
 * sandbox's port would let whoever may watch run commands too.
 */
#ifndef ESQ_SERVE_WEB_VIEWER_H
#define ESQ_SERVE_WEB_VIEWER_H

#include "sandbox/client.h"

struct viewer;

/* Serves on a port of 127.0.0.1, any free one for 0, from threads of its own. Borrows the client.
 */
struct viewer *viewer_open(const struct client *client, uint16_t port, struct err *err);

/* With the key in its fragment. */
const char *viewer_url(const struct viewer *viewer);

/* Waits for the requests under way. */
void viewer_close(struct viewer *viewer);
DEFINE_AUTO(viewer_close, struct viewer *)

#endif
