/*
 * Changing a sandbox from any process: through its owner if it runs, and else in its spec. Each
 * returns the reply of the owner's route, for the caller to free; a stopped sandbox's is {"spec"}.
 */
#ifndef ESQ_SANDBOX_EDIT_H
#define ESQ_SANDBOX_EDIT_H

#include "sandbox/client.h"
#include "sandbox/grants.h"

cJSON *edit_update(const struct client *client, const struct sandbox_spec *wanted,
		   const struct strlist *reset, struct err *err);
cJSON *edit_unmount(const struct client *client, const char *which, struct err *err);
cJSON *edit_allow(const struct client *client, const char *words, struct err *err);
cJSON *edit_deny(const struct client *client, const char *words, struct err *err);

/* {"spec": ...} */
cJSON *edit_describe(struct grants *grants);

#endif
