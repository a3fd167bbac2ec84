/* Calls into a pod, whose answers are as untrusted as its guest. Any thread may call; they block.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_POD_CLIENT_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_POD_CLIENT_H

#include "serve/gateway/kubernetes/pod_state.h"

/* One of the words of pod_protocol.h. body may be NULL. The caller frees the reply. */
cJSON *pod_call(const struct pod *pod, const char *word, const cJSON *body, struct err *err);

/* A socket that leads to the owner of the pod's sandbox, or -1. */
int pod_reach_owner(const struct pod *pod, struct err *err);

bool pod_read_log(const struct pod *pod, struct buf *text, struct err *err);

#endif
