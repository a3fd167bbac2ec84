/* The proxy's end of a guest's connection, plain or TLS. One thread at a time may use it. */
#ifndef ESQ_VM_NET_PROXY_WIRE_H
#define ESQ_VM_NET_PROXY_WIRE_H

#include <openssl/types.h>

#include "util/buf.h"

/* How much is read at once, and how much is gathered for one write. */
#define WIRE_BATCH (128 * KIB)

/* Set fd, which must be non-blocking and is borrowed, and zero the rest. */
struct wire {
	int fd;
	SSL *tls;
	bool ended; /* no more input will come */
	struct buf in; /* plain bytes that arrived; the user consumes them */
	struct buf out; /* plain bytes to send; the user appends them */
	struct buf sealed; /* out, once encrypted */
};

/* Takes tls over and does a server's handshake. False with ETIMEDOUT once the deadline passes. */
bool wire_accept_tls(struct wire *wire, SSL *tls, int64_t deadline);

/* Adds to in what has arrived, without waiting. False if that was nothing. */
bool wire_receive(struct wire *wire);

/* Waits until in has grown. False if the input ended or the deadline passed. */
bool wire_fill(struct wire *wire, int64_t deadline);

/* Sends what the socket takes, without waiting. False if the peer is gone. */
bool wire_send(struct wire *wire);
size_t wire_unsent(const struct wire *wire);

/* Sends everything. False if the peer is gone or, with ETIMEDOUT, takes nothing for idle_ms. */
bool wire_flush(struct wire *wire, int64_t idle_ms);

/* Marks the output as whole, then briefly drains the input so that no reset overtakes it. */
void wire_finish(struct wire *wire);

void wire_release(struct wire *wire);

#endif
