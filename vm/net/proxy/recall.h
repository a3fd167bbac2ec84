/* Carrying a policy that was edited while its sandbox ran over to a fork, or past a stop. */
#ifndef ESQ_VM_NET_PROXY_RECALL_H
#define ESQ_VM_NET_PROXY_RECALL_H

#include "vm/net/proxy/policy.h"

/* Starts the secretEnv of a key that a client has lent, which is in its owner's memory only. */
#define LENT_PREFIX "ESQ_LENT_"

struct short_text policy_digest(const cJSON *document);

/* The document without the credentials that were lent. The caller frees it. */
cJSON *policy_without_loans(const struct policy *policy);

/*
 * The rules of the edited policy for the origins that base has too, as a document for the caller to
 * free. If base is no longer what the edits began from, only rules that the two have alike.
 */
cJSON *policy_narrow(const struct policy *base, const struct policy *edited, bool base_changed);

#endif
