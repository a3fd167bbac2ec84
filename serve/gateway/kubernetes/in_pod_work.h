/*
 * What a pod does for its gateway. It is a local gateway's library with one sandbox or one build,
 * and what it fetches from the store becomes a template of its own. Any thread may call.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_IN_POD_WORK_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_IN_POD_WORK_H

#include "util/json.h"

/* Before the rest. Unless the template is NULL, it blocks until a VM of that is ready. */
void work_open(const char *ready_template);

/* A POST of pod_protocol.h. All but "log" take turns. */
bool work_do(const char *word, const cJSON *call, cJSON *reply, struct err *err);

int work_connect_to_owner(struct err *err);
bool work_has_begun(void);

/* Fails if the sandbox has ended without being paused. */
bool work_check(struct err *err);

#endif
