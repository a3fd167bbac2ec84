/* Gives a new sandbox what is in no warm snapshot: its network, its mounts, a kept disk's init. */
#include "util/report.h"
#include "vm/desktop/display.h"
#include "vm/guest/own_init.h"
#include "vm/vm_private.h"

/* Loading a checkpoint has done this. */
static bool attach_mounts(struct sandbox *sandbox, struct err *err)
{
	return sandbox->options.checkpoint ||
	       mounts_attach(sandbox->mounts, sandbox->machine->files_port, err);
}

/* A boot empties these or mounts over them, and `rm -r` would not stop at the host's files. */
static bool boot_may_clear_a_mount(struct sandbox *sandbox)
{
	for (const char *const *dir =
		     STRINGS("/tmp", "/var/tmp", "/run", "/var/run", "/var/lock", "/dev");
	     *dir; dir++)
		if (mounts_any_within(sandbox->mounts, *dir))
			return true;
	return false;
}

/* The mounts must be served meanwhile, since a service may look at every file system. */
static bool attach_after_boot(struct sandbox *sandbox, struct err *err)
{
	if (own_init_await(sandbox->machine, sandbox->options.boot_timeout_ms, err))
		return attach_mounts(sandbox, err);
	err_set(err, ERR_CONFLICT,
		"the image's init is still booting, and might empty a mount in /tmp or /run");
	return err_hint(err, "mount the folder elsewhere, or give a longer --boot-timeout");
}

static bool start_init(struct sandbox *sandbox, const struct strlist *variables, struct err *err)
{
	const struct init_start start = { variables, sandbox->options.boot_timeout_ms };
	bool mounts_first = !boot_may_clear_a_mount(sandbox);

	return (mounts_first ? attach_mounts(sandbox, err)
			     : mounts_serve(sandbox->mounts, sandbox->machine->files_port, err)) &&
	       own_init_start(sandbox->machine, &start, err) &&
	       network_raise_nic(sandbox->network, sandbox, err) &&
	       (mounts_first || attach_after_boot(sandbox, err));
}

/* A warm snapshot's init has those of the proxy already, and telling it is slow. */
static void tell_init(struct sandbox *sandbox, const struct strlist *variables)
{
	struct err failure;

	if (network_has_policy_env(sandbox->network) &&
	    !own_init_add_variables(sandbox->machine, variables, &failure))
		report_warning("%s", failure.message);
}

static bool raise_display(struct sandbox *sandbox, struct err *err)
{
	const struct display *display = sandbox->hardware.display;

	return !display || sandbox->options.checkpoint ||
	       display_raise(sandbox->machine, display, err);
}

bool sandbox_attach(struct sandbox *sandbox, struct err *err)
{
	AUTO(strlist_release) struct strlist variables = { 0 };

	sandbox_speed_up_mounts(sandbox);
	if (!sandbox->options.checkpoint && !sandbox_load_reads(sandbox, sandbox->mounts, err))
		return false;
	if (!link_check(sandbox->machine->link, err) || !raise_display(sandbox, err) ||
	    !network_attach(sandbox->network, sandbox, err))
		return false;
	if (!sandbox->machine->facts.own_init)
		return attach_mounts(sandbox, err);
	network_add_env(sandbox->network, &variables);
	if (sandbox->init_waits)
		return start_init(sandbox, &variables, err);
	tell_init(sandbox, &variables);
	if (sandbox->options.checkpoint || !boot_may_clear_a_mount(sandbox))
		return attach_mounts(sandbox, err);

	/* A snapshot is taken even of an init that is late. */
	return mounts_serve(sandbox->mounts, sandbox->machine->files_port, err) &&
	       attach_after_boot(sandbox, err);
}
