/* A sandbox's host mounts. */
#include "vm/sandbox_private.h"

struct mounts *sandbox_mounts(struct sandbox *sandbox)
{
	return sandbox->mounts;
}

bool sandbox_sync_mounts(struct sandbox *sandbox, struct err *err)
{
	pthread_rwlock_rdlock(&sandbox->machine_lock);
	bool synced = mounts_sync(sandbox->mounts, err);
	pthread_rwlock_unlock(&sandbox->machine_lock);
	return synced;
}
