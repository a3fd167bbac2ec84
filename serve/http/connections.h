/*
 * Keeps a listener that anyone can reach from being filled by strangers. A connection is either
 * busy with a request that was let in, or waiting. One that waits too long is cut, however much it
 * sends meanwhile, and so is the next one due when too many wait. Any thread may call.
 */
#ifndef ESQ_SERVE_HTTP_CONNECTIONS_H
#define ESQ_SERVE_HTTP_CONNECTIONS_H

#include "util/err.h"

#define BUSY_LIMIT 2048
#define STRANGER_SECONDS 10 /* for the first request that is let in */
#define IDLE_SECONDS 120 /* for each further one */

struct connections;
struct connection;

/* Raises the limit on descriptors, and takes fewer connections where that stays low. */
struct connections *connections_new(struct err *err);

/* Accepts NULL. Every connection must have been removed. */
void connections_free(struct connections *all);

/* How many there can be, with those that are cut but not yet closed. */
unsigned connections_most(const struct connections *all);

/* Borrows the socket until connection_remove. */
struct connection *connection_add(struct connections *all, int socket);
void connection_remove(struct connection *connection);

/*
 * These accept NULL. The first fails if too many are busy; the second lets a busy one wait.
 * Visitors, who have no key or token, get half of the room, so that they cannot shut others out.
 */
bool connection_begin(struct connection *connection, bool is_visitor, struct err *err);
void connection_end(struct connection *connection);

#endif
