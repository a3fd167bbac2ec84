/* What the gateway needs to know of a pod, from the API server's account of it. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_POD_STATE_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_POD_STATE_H

#include "util/json.h"

#define COMPONENT_LABEL "app.kubernetes.io/component"

/* Annotations: a digest of all that a pod was made from, whose it is, and when that must show. */
#define SHAPE_NOTE "esq-shape"
#define DOCUMENT_NOTE "esq-document"
#define DEADLINE_NOTE "esq-deadline"

/* The values of COMPONENT_LABEL are these, in lower case. */
enum pod_role {
	POD_OTHER,
	POD_GATEWAY,
	POD_READY,
	POD_SANDBOX,
	POD_BUILD,
};
extern const char *const pod_roles[];

enum pod_phase {
	POD_UNPLACED,
	POD_NO_ROOM,
	POD_STARTING, /* or its node has not been heard from */
	POD_STUCK,
	POD_SERVING,
	POD_EVICTED, /* it still runs, for its grace period */
	POD_LOST,
};

struct pod {
	char name[64];
	char address[48]; /* empty until it has one */
	char shape[36];
	char document[80]; /* the name of the record that is to name this pod */
	char reason[200]; /* for POD_NO_ROOM, POD_STUCK and POD_LOST */
	uint64_t version;
	int64_t created_at, deadline; /* Unix milliseconds */
	enum pod_role role;
	enum pod_phase phase;
	bool is_going; /* it has been deleted, with next to no grace period */
	bool runs, is_ready; /* by its node's last word */
	bool is_reserved; /* by a thread that is about to claim it */
};

void pod_read(struct pod *pod, const cJSON *object);

#endif
