/* Keeps a mirror of the objects that have some labels. Any thread may call. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_WATCH_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_WATCH_H

#include "serve/gateway/kubernetes/mirror.h"

/* Set the first two. It lasts as long as the process. */
struct watch {
	const char *resource; /* such as "pods" */
	summarize_fn *summarize;
	char *selector;
	struct mirror *mirror;
	_Atomic int64_t heard_at;
};

/* Blocks until the mirror is filled. With follows, a thread then keeps it up to date. */
bool watch_open(struct watch *watch, const char *labels, bool follows, struct err *err);

/* Whether the mirror can be no more than a few minutes behind. */
bool watch_is_live(const struct watch *watch);

/* Asks the server for one object, and tells the mirror. That there is none is no failure. */
bool watch_refresh(struct watch *watch, const char *name, struct err *err);

/* As api_call, for one object or with a NULL name a new one. The mirror gets the reply. */
cJSON *watch_send(struct watch *watch, const char *method, const char *name, const cJSON *body,
		  struct err *err);

#endif
