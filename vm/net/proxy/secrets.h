/* The real values behind a policy's credentials. Any thread may call. */
#ifndef ESQ_VM_NET_PROXY_SECRETS_H
#define ESQ_VM_NET_PROXY_SECRETS_H

#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/redact.h"

/* Checks that each secret can be read, and that nothing the guest is given holds one. */
bool secrets_check(struct policy *policy, struct err *err);

/* Adds the credential's secret as it is now. Release the list with secrets_release. */
bool secret_read(const struct credential *credential, struct strlist *out, struct err *err);

/* From now on secretEnv finds that secret under that name, as if this process had the variable. */
bool secret_provide(const char *name, const char *secret, struct err *err);

/* Adds all that must be redacted: each secret as it is now, and what the files held before. */
void secrets_collect(struct policy *policy, struct strlist *out);

#endif
