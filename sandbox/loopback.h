/* The address of an External Sandbox server on this machine. */
#ifndef ESQ_SANDBOX_LOOPBACK_H
#define ESQ_SANDBOX_LOOPBACK_H

#include "util/err.h"

struct loopback {
	bool ipv4, ipv6; /* localhost is both */
	uint16_t port;
};

/* Takes http:// or ws://, then localhost, 127.0.0.1 or [::1], a port, and at most a slash. */
bool loopback_parse(struct loopback *address, const char *url, struct err *err);

/* A socket on which a blocking read gives up after 10 s, or -1. */
int loopback_connect(const struct loopback *address, struct err *err);

#endif
