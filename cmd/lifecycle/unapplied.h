/* Making sure that the unapplied work in copy-on-write mounts outlasts a disk that is to go. */
#ifndef ESQ_CMD_LIFECYCLE_UNAPPLIED_H
#define ESQ_CMD_LIFECYCLE_UNAPPLIED_H

#include "cmd/cli/command.h"
#include "serve/client/client.h"
#include "vm/sandbox.h"

enum disk_fate {
	DISK_GOES,
	DISK_STAYS,
	DISK_STAYS_AS_IT_IS, /* the guest does not answer, so it cannot close it */
};

/*
 * For the owner of an unnamed sandbox: keeps the work as files, or else leaves the rescue of its
 * disk due (sandbox/rescue.h). Says which.
 */
enum disk_fate keep_at_end(struct sandbox *sandbox, const char *home);

/* If stopping will end the sandbox for good, keeps its unapplied work and says where. */
bool keep_before_stop(const struct client *client, bool force, struct err *err);

/* Removes a named one. Unless --discard was given, keeps its work, and fails if any would be lost.
 */
bool keep_and_remove(const struct args *args, const struct client *client, struct err *err);

/* Before a start. Fails if a claimed sandbox's changes lie over a folder that is no longer in its
 * place. */
bool check_cow_folders(const char *dir, struct err *err);

/* Whether the host's disk has next to no room left there. */
bool host_disk_is_full(const char *dir);

#endif
