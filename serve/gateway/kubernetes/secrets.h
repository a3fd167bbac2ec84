/* Keeps the gateways' documents as Secrets, since a sandbox's variables may be secret. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_SECRETS_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_SECRETS_H

#include "serve/gateway/kubernetes/watch.h"

/* Kubernetes takes 1 MiB. */
#define DOCUMENT_MAX_BYTES (900 * KIB)

/* Each gateway has them all in memory. */
#define DOCUMENTS_MAX_BYTES (512 * MIB)

/* A Secret's name is this and its document's. Its summary is that document's text. */
#define SECRET_PREFIX "esq."
extern struct watch secrets;

/* Connects, and sets gateway.documents. With a kind it has only those, as they are now. */
bool secrets_open(const char *kind, struct err *err);

#endif
