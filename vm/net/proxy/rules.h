/* A policy's rules as JSON, each known by its name: its origin, tcp:// and its tunnel, or public.
 */
#ifndef ESQ_VM_NET_PROXY_RULES_H
#define ESQ_VM_NET_PROXY_RULES_H

#include "util/json.h"

/* Starts the secretEnv of a key that a client has lent, which is in its owner's memory only. */
#define LENT_PREFIX "ESQ_LENT_"

/* The caller frees it. */
char *rule_name(const cJSON *rule);

/* These take an array of rules. */
cJSON *rules_find(const cJSON *rules, const char *name);
void rules_remove(cJSON *rules, const char *name);

/* Puts a copy in the place of the rule of its name, or at the end. */
void rules_put(cJSON *rules, const cJSON *rule);

void rules_drop_lent_keys(cJSON *rules);

#endif
