/* A sandbox's host mounts. */
#include "vm/vm_private.h"

struct mounts *vm_mounts(struct vm *vm)
{
	return vm->mounts;
}

/* With hardware virtualisation the port is fast, and polling would only burn a core. */
void vm_speed_up_mounts(struct vm *vm)
{
	const struct machine *machine = vm->machine;

	if (accel_is_emulated(vm->hardware.accel))
		mounts_use_memory(vm->mounts, vm->hardware.arch, qemu_pid(machine->qemu),
				  machine->memory, machine->memory_pages);
}

bool vm_sync_mounts(struct vm *vm, struct err *err)
{
	pthread_rwlock_rdlock(&vm->machine_lock);
	bool synced = mounts_sync(vm->mounts, err);
	pthread_rwlock_unlock(&vm->machine_lock);
	return synced;
}
