/*
 * A user's edits of the network policy are kept in the spec, as origins to deny and rules to lay
 * over what the policy file and the allowed origins give. The file itself is never written.
 */
#ifndef ESQ_SANDBOX_POLICY_EDITS_H
#define ESQ_SANDBOX_POLICY_EDITS_H

#include "sandbox/spec.h"

/* Adds the edits that turn one policy's document into another. A key that was lent is left out. */
void policy_edits_add(struct sandbox_spec *spec, const cJSON *before, const cJSON *after);

/* For origins and presets that have just joined the spec's allow, or left it. */
void policy_edits_allow(struct sandbox_spec *spec, const char *words);
void policy_edits_withdraw(struct sandbox_spec *spec, const char *words);

/* Whether the spec's deny covers an origin. One of its rules may allow that again. */
bool policy_edits_deny(const struct sandbox_spec *spec, const char *origin);

/*
 * For a start. Drops the edits of each rule that the policy file has changed since the last, and
 * sets *changed if the spec has to be written.
 */
bool policy_edits_heed_file(struct sandbox_spec *spec, bool *changed, struct err *err);

#endif
