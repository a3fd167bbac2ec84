/* Deletes from the store what no record names any more. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_COLLECTOR_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_COLLECTOR_H

#include "util/err.h"

/* Blocks. A record that cannot be read stops it before it deletes anything. */
bool collect_store(struct err *err);

#endif
