/* Serves pods as much of S3's API as an export and an import need, within their grants. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_STORE_RELAY_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_STORE_RELAY_H

#include "util/err.h"

/* It serves for as long as the process lives. */
bool store_relay_start(struct err *err);

#endif
