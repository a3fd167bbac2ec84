/* The objects that make a gateway on Kubernetes, as YAML. No I/O. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_MANIFESTS_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_MANIFESTS_H

#include "util/json.h"

/* It borrows all but the lists. */
struct deployment {
	const char *namespace, *image;
	const char *kvm_resource; /* NULL to emulate */
	int64_t replicas;
	struct strlist gateway_words, pod_words; /* the options of the two commands */
	struct strlist store_variables; /* names and values in turn; none leaves the Secret out */
	bool sandboxes_go_out;
};

void manifests_print(struct buf *out, const struct deployment *deployment);

#endif
