/* What a sandbox is now, and whether its guest is lost. */
#include "vm/vm_private.h"

#include "util/clock.h"
#include "util/files.h"

const struct vm_info *vm_info(const struct vm *vm)
{
	return &vm->info;
}

int vm_failure_fd(const struct vm *vm)
{
	return vm->failed[0];
}

void vm_failure(struct vm *vm, struct err *err)
{
	pthread_rwlock_rdlock(&vm->machine_lock);
	if (link_check(vm->machine->link, err))
		err_set(err, ERR_GUEST_LOST, "the guest does not answer");
	qemu_explain(vm->machine->qemu, err);
	err_classify(err, ERR_GUEST_LOST);
	pthread_rwlock_unlock(&vm->machine_lock);
}

void vm_note_loss(void *context)
{
	struct vm *vm = context;

	write_all(vm->failed[1], "", 1);
}

void vm_forget_failure(struct vm *vm)
{
	char byte;

	while (wait_fd(vm->failed[0], POLLIN, now_ms()) && read(vm->failed[0], &byte, 1) > 0)
		;
	if (vm->machine && !link_check(vm->machine->link, &(struct err){ 0 }))
		vm_note_loss(vm);
}

bool vm_check_current(const struct vm *vm, struct err *err)
{
	return !vm->successor ||
	       err_set(err, ERR_CONFLICT, "the sandbox was reverted to the checkpoint '%s'",
		       path_name(vm->successor->checkpoint->dir));
}

/* Its disk may be all that is left of the work in a copy-on-write mount. */
static bool may_outlive_owner(const struct vm_options *options)
{
	return options->name || (options->home && mount_options_count_cow(&options->mounts));
}

struct machine_spec vm_machine_spec(struct vm *vm, int64_t timeout_ms)
{
	const char *name = vm->options.name;

	return (struct machine_spec){
		.qemu = vm->qemu,
		.hardware = &vm->hardware,
		.disk = &vm->disk.files,
		.extra_disks = vm->options.extra_disks,
		.own_init = vm->image->own_init,
		.durable = may_outlive_owner(&vm->options),
		.proxy = vm->has_proxy,
		.host_name = name,
		.events = &vm->events,
		.deadline = now_ms() + timeout_ms,
	};
}
