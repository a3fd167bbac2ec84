/* The content of files of trusted certificates: PEM bundles and Java's key stores (JKS). No I/O. */
#ifndef ESQ_AGENT_TRUST_STORES_H
#define ESQ_AGENT_TRUST_STORES_H

#include "util/buf.h"

/* Takes the CA of any esq proxy out of a file of either kind. Returns whether there was one. */
bool stores_remove_proxy_ca(struct buf *content);

/*
 * Adds a PEM text's certificates to a Java store, which may be empty. False if it is of another
 * format, or its password is not Java's default.
 */
bool stores_add_to_java(struct buf *content, const char *pem);

#endif
