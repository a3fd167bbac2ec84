/* What a sandbox is now, and whether its guest is lost. */
#include "vm/vm_private.h"

#include "util/clock.h"
#include "util/files.h"

const struct sandbox_info *sandbox_info(const struct sandbox *sandbox)
{
	return &sandbox->info;
}

int sandbox_failure_fd(const struct sandbox *sandbox)
{
	return sandbox->failed[0];
}

void sandbox_failure(struct sandbox *sandbox, struct err *err)
{
	pthread_rwlock_rdlock(&sandbox->machine_lock);
	if (link_check(sandbox->machine->link, err))
		err_set(err, ERR_GUEST_LOST, "the guest does not answer");
	qemu_explain(sandbox->machine->qemu, err);
	err_classify(err, ERR_GUEST_LOST);
	pthread_rwlock_unlock(&sandbox->machine_lock);
}

void sandbox_note_loss(void *context)
{
	struct sandbox *sandbox = context;

	write_all(sandbox->failed[1], "", 1);
}

void sandbox_forget_failure(struct sandbox *sandbox)
{
	char byte;

	while (wait_fd(sandbox->failed[0], POLLIN, now_ms()) &&
	       read(sandbox->failed[0], &byte, 1) > 0)
		;
	if (sandbox->machine && !link_check(sandbox->machine->link, &(struct err){ 0 }))
		sandbox_note_loss(sandbox);
}

bool sandbox_check_current(const struct sandbox *sandbox, struct err *err)
{
	return !sandbox->successor ||
	       err_set(err, ERR_CONFLICT, "the sandbox was reverted to the checkpoint '%s'",
		       path_name(sandbox->successor->checkpoint->dir));
}

/* Its disk may be all that is left of the work in a copy-on-write mount. */
static bool may_outlive_owner(const struct vm_options *options)
{
	return options->name || (options->home && mount_options_count_cow(&options->mounts));
}

struct machine_spec sandbox_machine_spec(struct sandbox *sandbox, int64_t timeout_ms)
{
	const char *name = sandbox->options.name;

	return (struct machine_spec){
		.qemu = sandbox->qemu,
		.hardware = &sandbox->hardware,
		.disk = &sandbox->disk.files,
		.own_init = sandbox->image->own_init,
		.durable = may_outlive_owner(&sandbox->options),
		.host_name = name,
		.events = &sandbox->events,
		.deadline = now_ms() + timeout_ms,
	};
}
