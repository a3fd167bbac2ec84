/* Lets programs that know of no proxy look names up and connect, as if there were a network. */
#ifndef ESQ_AGENT_NET_OUTSIDE_H
#define ESQ_AGENT_NET_OUTSIDE_H

#include "mux/pollset.h"
#include "util/buf.h"

/* The first epoch whose host serves it sets it all up for good. Returns 0, or why that failed. */
int outside_begin_epoch(bool is_served);
bool outside_is_served(void);

/* The socket on which connections to the outside wait, or -1. */
int outside_listener(void);

/* Adds the line that tells the proxy where such a connection was meant to go. */
void outside_add_destination(int connection, struct buf *out);

void outside_watch(struct pollset *set);
void outside_run(const struct pollset *set);

#endif
