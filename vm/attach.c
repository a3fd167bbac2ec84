/* Gives a new sandbox what is in no warm snapshot: its network, its mounts, a kept disk's init. */
#include <string.h>

#include "util/report.h"
#include "vm/desktop/display.h"
#include "vm/guest/own_init.h"
#include "vm/vm_private.h"

/* Loading a checkpoint has done this. */
static bool attach_mounts(struct vm *vm, struct err *err)
{
	return vm->options.checkpoint || mounts_attach(vm->mounts, vm->machine->files_port, err);
}

/* A boot empties these or mounts over them, and `rm -r` would not stop at the host's files. */
static bool boot_may_clear_a_mount(struct vm *vm)
{
	for (const char *const *dir =
		     STRINGS("/tmp", "/var/tmp", "/run", "/var/run", "/var/lock", "/dev");
	     *dir; dir++)
		if (mounts_any_within(vm->mounts, *dir))
			return true;
	return false;
}

/* The mounts must be served meanwhile, since a service may look at every file system. */
static bool attach_after_boot(struct vm *vm, struct err *err)
{
	if (own_init_await(vm->machine, vm->options.boot_timeout_ms, err))
		return attach_mounts(vm, err);
	err_set(err, ERR_CONFLICT,
		"the image's init is still booting, and might empty a mount in /tmp or /run");
	return err_hint(err, "mount the folder elsewhere, or give a longer --boot-timeout");
}

static bool start_init(struct vm *vm, const struct strlist *variables, struct err *err)
{
	const struct init_start start = { variables, vm->options.boot_timeout_ms };
	bool mounts_first = !boot_may_clear_a_mount(vm);

	return (mounts_first ? attach_mounts(vm, err)
			     : mounts_serve(vm->mounts, vm->machine->files_port, err)) &&
	       own_init_start(vm->machine, &start, err) &&
	       network_raise_nic(vm->network, vm, err) &&
	       (mounts_first || attach_after_boot(vm, err));
}

/* A warm snapshot's init has those of the proxy already, and telling it is slow. */
static void tell_init(struct vm *vm, const struct strlist *variables)
{
	struct err failure;

	if (network_has_policy_env(vm->network) &&
	    !own_init_add_variables(vm->machine, variables, &failure))
		report_warning("%s", failure.message);
}

static bool raise_display(struct vm *vm, struct err *err)
{
	const struct display *display = vm->hardware.display;

	return !display || vm->options.checkpoint || display_raise(vm->machine, display, err);
}

bool vm_attach(struct vm *vm, struct err *err)
{
	AUTO(strlist_release) struct strlist variables = { 0 };

	vm_speed_up_mounts(vm);
	if (!vm->options.checkpoint && !vm_load_reads(vm, vm->mounts, err))
		return false;
	if (!link_check(vm->machine->link, err) || !raise_display(vm, err) ||
	    !network_attach(vm->network, vm, err))
		return false;
	if (vm->machine->facts.direct_error)
		report_warning("only programs that obey HTTPS_PROXY can use the network, since the "
			       "image's kernel cannot steer connections: %s",
			       strerror(vm->machine->facts.direct_error));
	if (!vm->machine->facts.own_init)
		return attach_mounts(vm, err);
	network_add_env(vm->network, &variables);
	if (vm->init_waits)
		return start_init(vm, &variables, err);
	tell_init(vm, &variables);
	if (vm->options.checkpoint || !boot_may_clear_a_mount(vm))
		return attach_mounts(vm, err);

	/* A snapshot is taken even of an init that is late. */
	return mounts_serve(vm->mounts, vm->machine->files_port, err) && attach_after_boot(vm, err);
}
