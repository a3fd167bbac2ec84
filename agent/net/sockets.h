/* Connections on the guest's loopback that are carried to or from the host as streams. */
#ifndef ESQ_AGENT_NET_SOCKETS_H
#define ESQ_AGENT_NET_SOCKETS_H

#include "mux/mux.h"
#include "mux/pollset.h"
#include "mux/record.h"

/* Listens for as long as the stream stays open, and answers on it. */
void sockets_listen(struct mux *mux, struct mux_stream *stream, uint16_t port);

/* Joins the stream to a server on the loopback, of IPv4 or else IPv6. Closes it if there is none.
 */
void sockets_connect(struct mux *mux, struct mux_stream *stream, const struct record *service);

void sockets_watch(const struct mux *mux, struct pollset *set);
void sockets_run(struct mux *mux, const struct pollset *set);

/* Closes them all: their host is gone. */
void sockets_drop(struct mux *mux);

#endif
