/*
 * The host's sockets behind a forwarded port. All are non-blocking. A wait ends early once stop_fd,
 * the reading end of a pipe, is hung up.
 */
#ifndef ESQ_VM_NET_PORTS_SOCKETS_H
#define ESQ_VM_NET_PORTS_SOCKETS_H

#include "util/buf.h"
#include "vm/net/ports/spec.h"

/* Puts the real port in the place of 0. -1, with ERR_CONFLICT if the port is taken. */
int port_listen(struct port_spec *spec, struct err *err);

/* Blocks for the next connection. -1 once stopped. */
int port_accept(int listener, int stop_fd);

/* Blocks until one of the host's addresses answers. -1 on failure. */
int port_dial(const struct port_spec *spec, int stop_fd, struct err *err);

/* Blocks while it copies bytes both ways, half-closes included. */
void port_join(int one, int other, int stop_fd);

/* The same, starting with what was read from each already. It releases those buffers. */
void port_join_after(int one, struct buf *from_one, int other, struct buf *from_other, int stop_fd);

#endif
