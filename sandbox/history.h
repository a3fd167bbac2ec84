/* A sandbox's checkpoints, for any process. image/checkpoint.h lists and describes them. */
#ifndef ESQ_SANDBOX_HISTORY_H
#define ESQ_SANDBOX_HISTORY_H

#include "sandbox/client.h"

/* Of a running sandbox. Returns its description, which the caller frees. */
cJSON *history_checkpoint(const struct client *client, const char *tag, struct err *err);

/* Of a running sandbox. */
bool history_delete(const struct client *client, const char *tag, struct err *err);

/* Starts a stopped sandbox. With disk_only, a named one boots from the checkpoint's disk. */
bool history_revert(const struct client *client, const char *tag, bool disk_only, struct err *err);

/* Of the checkpoint, or if tag is NULL of the present. Returns what fork_sandbox does. */
cJSON *history_fork(const struct client *client, const struct strlist *names, const char *tag,
		    struct err *err);

#endif
