/* The pods in which sandboxes and builds run. Any thread may call, and most calls block. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_PODS_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_PODS_H

#include "serve/gateway/kubernetes/pod_state.h"
#include "serve/gateway/kubernetes/watch.h"

#define POD_START_MS 300000

/* Its summaries are struct pod. */
extern struct watch pods;

bool pods_open(struct err *err);

/* From the mirror. False if that has none. */
bool pod_peek(struct pod *pod, const char *name);

/* The same, but the server is asked before it counts as missing, which gives POD_LOST. */
bool pod_find(struct pod *pod, const char *name, struct err *err);

struct pod_wish {
	enum pod_role role;
	const char *document; /* if that does not name the pod in time, the pod is collected */
	int64_t within_ms;
	int64_t cpus, memory_mib;
};

/* Claims a ready pod, or makes one, and waits until it serves. A full cluster is ERR_BUSY. */
bool pod_take(struct pod *pod, const struct pod_wish *wish, struct err *err);

/* A failure is only reported, since the pod will be collected. */
void pod_delete(const char *name);

/* Makes and deletes ready pods, towards the number that the operator wants. */
void pods_fill_pool(void);

/* Whether this is the oldest gateway that serves. Two may think so for a moment. */
bool pods_elect_self(void);

#endif
