/* What a sandbox may reach: that part of what the operator allows which its caller asks for. */
#ifndef ESQ_SERVE_GATEWAY_NETWORK_RULES_H
#define ESQ_SERVE_GATEWAY_NETWORK_RULES_H

#include "sandbox/client.h"
#include "sandbox/spec.h"
#include "serve/gateway/records.h"

/* Reads gateway.base's allow. Call it before any thread starts. */
bool network_rules_open(struct err *err);

/* Refuses a wish in the record that esq cannot meet (ERR_USAGE), or the operator forbids. */
bool network_rules_check(const struct sandbox_record *record, struct err *err);

/* Replaces the spec's policy. */
void network_rules_to_spec(const struct sandbox_record *record, struct sandbox_spec *spec);

/* Gives them to a running sandbox's owner. */
bool network_rules_send(const struct sandbox_record *record, const struct client *client,
			struct err *err);

/* Brings the policy of a sandbox on this host up to date, whether it runs or not. */
bool network_rules_apply(const struct sandbox_record *record, const struct client *client,
			 struct err *err);

#endif
