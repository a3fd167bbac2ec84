/*
 * Accepts a listening socket's connections, on a thread of its own. Over TCP it answers those of
 * users who are not allowed itself, so they cost no thread and nothing that they send is parsed.
 * libmicrohttpd could do neither, and it spins while there is no descriptor to accept with.
 */
#ifndef ESQ_SERVE_HTTP_GATE_H
#define ESQ_SERVE_HTTP_GATE_H

#include "util/err.h"

struct gate;

/* Takes the socket. It must not block. */
typedef void gate_fn(int socket, void *context);

/* Takes the socket, also on failure. */
struct gate *gate_open(int socket, bool admits_all, gate_fn *enter, void *context, struct err *err);

/* Closes the socket. enter is not called once this has returned. Accepts NULL. */
void gate_close(struct gate *gate);

#endif
