/* Making sure that the unapplied work in copy-on-write mounts outlasts a disk that is to go. */
#ifndef ESQ_SANDBOX_UNAPPLIED_H
#define ESQ_SANDBOX_UNAPPLIED_H

#include "sandbox/client.h"
#include "vm/vm.h"

#define COW_HELD_NOTE \
	"the %s holds the unapplied changes in copy-on-write mounts, but not the host's files"

enum disk_fate {
	DISK_GOES,
	DISK_STAYS,
	DISK_STAYS_AS_IT_IS, /* the guest does not answer, so it cannot close it */
};

/*
 * For the owner of an unnamed sandbox: keeps the work as files, or else leaves the rescue of its
 * disk due (sandbox/rescue.h). Says which.
 */
enum disk_fate keep_at_end(struct vm *vm, const char *home);

/* If stopping will end the sandbox for good, keeps its unapplied work and says where. */
bool keep_before_stop(const struct client *client, bool force, struct err *err);

/* Removes a named one. Without discard, keeps its work, and fails if any would be lost. */
bool keep_and_remove(const struct client *client, bool discard, struct err *err);

/* Whether the host's disk has next to no room left there. */
bool host_disk_is_full(const char *dir);

#endif
