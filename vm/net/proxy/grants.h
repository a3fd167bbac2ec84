/*
 * What gives power over the host: a tunnel, or a secret paired with an origin. An edit from a
 * client that is not trusted may keep or restore these, but not add one.
 */
#ifndef ESQ_VM_NET_PROXY_GRANTS_H
#define ESQ_VM_NET_PROXY_GRANTS_H

#include "vm/net/proxy/policy.h"

void grants_add(struct strlist *grants, const struct policy *policy);

/* Reads no secret, so a refusal does not tell whether one exists. */
bool grants_cover(const struct strlist *grants, const struct policy *policy, struct err *err);

#endif
