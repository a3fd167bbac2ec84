#include "vm/qemu/confine_linux.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct guards confine_guards(void)
{
	int landlock = landlock_version();

	return (struct guards){ seccomp_is_available(), landlock,
				landlock >= LANDLOCK_WITH_SCOPES };
}

/* Root keeps only its way past file modes, since QEMU or the cache may belong to another user. */
static bool drop_capabilities(void)
{
	const uint32_t kept = 1U << CAP_DAC_OVERRIDE;
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct had[2] = { 0 }, left[2] = { 0 };

	if (syscall(SYS_capget, &header, had) < 0)
		return false;
	if (!had[0].permitted && !had[1].permitted)
		return true;
	left[0].permitted = left[0].effective = had[0].permitted & kept;
	return syscall(SYS_capset, &header, left) == 0;
}

bool confine_self(const char *program, const struct grants *grants, struct err *err)
{
	if (grants->flags & GRANT_EVERYTHING)
		return true;

	struct guards guards = confine_guards();
	bool script = confine_is_script(program);

	/* With no_new_privs, the exec does not give root its capabilities back. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && drop_capabilities() &&
	    (!guards.files || landlock_apply(guards.files, program, script, grants)) &&
	    (!guards.calls || seccomp_apply(script, grants)))
		return true;
	err_sys(err, errno, "cannot confine QEMU");
	return err_hint(err, "to run it unconfined, set ESQ_CONFINE=off");
}

/* The first version of Landlock forbids every link between folders, which checkpoints need. */
bool can_confine_owner(void)
{
	return !confine_is_refused() && landlock_version() >= 2 && seccomp_is_available();
}

static bool explain_owner_failure(struct err *err)
{
	err_sys(err, errno, "cannot confine the sandbox's process");
	return err_hint(err, "to run it unconfined, set ESQ_CONFINE=off");
}

bool confine_owner_files(const char *home, const struct owner_needs *needs, struct err *err)
{
	return !can_confine_owner() ||
	       (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && drop_capabilities() &&
		landlock_apply_to_owner(landlock_version(), home, needs)) ||
	       explain_owner_failure(err);
}

bool confine_owner_sockets(struct err *err)
{
	return !can_confine_owner() || seccomp_apply_to_owner() || explain_owner_failure(err);
}
