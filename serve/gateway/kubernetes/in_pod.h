/* The first process of a pod for one sandbox or one build. It answers pod_protocol.h. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_IN_POD_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_IN_POD_H

#include "util/err.h"

/*
 * A ready pod first starts a VM of that template. Once the pod is in use it outlasts SIGTERM, so
 * that a gateway can still pause the sandbox. It fails when the sandbox ends by itself.
 */
bool pod_serve(const char *ready_template, struct err *err);

#endif
