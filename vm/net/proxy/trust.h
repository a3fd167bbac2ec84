/* The roots that servers are checked against: the host's, and a company's if one is given. */
#ifndef ESQ_VM_NET_PROXY_TRUST_H
#define ESQ_VM_NET_PROXY_TRUST_H

#include <curl/curl.h>

#include "util/err.h"

struct trust;

/* extra_file is PEM or DER, and may be NULL. */
struct trust *trust_new(const char *extra_file, struct err *err);
void trust_free(struct trust *trust);

/* Set trust and zero the rest. It must live as long as the handle that it is applied to. */
struct trust_check {
	struct trust *trust;
	char issuer[256]; /* of the last certificate that was refused */
};

/* Has the handle verify against these roots. Any thread may call. */
void trust_apply(struct trust_check *check, CURL *curl);

#endif
