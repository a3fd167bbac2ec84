/* A sandbox's host mounts. */
#include "vm/vm_private.h"

struct mounts *sandbox_mounts(struct sandbox *sandbox)
{
	return sandbox->mounts;
}

/* With hardware virtualisation the port is fast, and polling would only burn a core. */
void sandbox_speed_up_mounts(struct sandbox *sandbox)
{
	const struct machine *machine = sandbox->machine;

	if (accel_is_emulated(sandbox->hardware.accel))
		mounts_use_memory(sandbox->mounts, sandbox->hardware.arch, qemu_pid(machine->qemu),
				  machine->memory, machine->memory_pages);
}

bool sandbox_sync_mounts(struct sandbox *sandbox, struct err *err)
{
	pthread_rwlock_rdlock(&sandbox->machine_lock);
	bool synced = mounts_sync(sandbox->mounts, err);
	pthread_rwlock_unlock(&sandbox->machine_lock);
	return synced;
}
