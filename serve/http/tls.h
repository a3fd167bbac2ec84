/*
 * TLS for a listener. Each connection gets a thread that decrypts it into a unix socket, so that
 * upgrades and hang-ups work as without TLS. With its own TLS, libmicrohttpd forwards nothing of an
 * upgraded connection while its handler runs.
 */
#ifndef ESQ_SERVE_HTTP_TLS_H
#define ESQ_SERVE_HTTP_TLS_H

#include "util/err.h"

struct tls;

/* Reads two PEM files. The first may go on with the certificate's chain. */
struct tls *tls_open(const char *certificate, const char *key, struct err *err);

/* Ends the connections, and waits for their threads. Accepts NULL. */
void tls_close(struct tls *tls);

/* Takes a client's non-blocking socket, and returns its plain end or -1. Does not block. */
int tls_accept(struct tls *tls, int socket);

#endif
