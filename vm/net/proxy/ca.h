/* The authority that the guest trusts, and with which the proxy poses as each allowed host. */
#ifndef ESQ_VM_NET_PROXY_CA_H
#define ESQ_VM_NET_PROXY_CA_H

#include <openssl/types.h>

#include "util/err.h"
#include "vm/net/proxy/origin.h"

struct ca;

/* With a path, loads the CA from that 0600 file, or saves a new one if it is missing or expired. */
struct ca *ca_open(const char *path, struct err *err);

/* Accepts NULL. */
void ca_close(struct ca *ca);
DEFINE_AUTO(ca_close, struct ca *)

/* The certificate alone, as PEM. */
const char *ca_certificate(const struct ca *ca);

/* A TLS server with a certificate for the origin's host, or NULL. Any thread may call. */
SSL *ca_new_server(struct ca *ca, const struct origin *origin);

#endif
