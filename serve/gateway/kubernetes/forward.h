/* Brings a cluster's gateways to this machine, with the user's own kubectl. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_FORWARD_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_FORWARD_H

#include "util/err.h"

/*
 * Waits for the gateways, and leaves a kubectl that forwards the port of 127.0.0.1 to them, unless
 * one does so already. Returns a new API key, for the caller to free.
 */
char *forward_start(const char *namespace, uint16_t port, struct err *err);

bool forward_stop(struct err *err);

#endif
