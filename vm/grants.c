#include "vm/grants.h"

#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/proxy.h"
#include "vm/vm_private.h"

bool vm_open_grants(struct vm *vm, struct err *err)
{
	const struct vm_options *options = &vm->options;
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };
	bool goes_on = options->checkpoint;

	if (!mount_grants_read(&mounts, &options->mounts, goes_on, err) ||
	    !(vm->network = network_create(&options->network, err)) ||
	    !network_judge_mounts(vm->network, NULL, &mounts, err) ||
	    !(vm->mounts = mounts_open(&mounts, goes_on, err)))
		return false;
	vm->has_proxy = network_proxy(vm->network);

	/* A script takes the stderr of a throwaway VM for its command's. */
	mount_grants_report_git_dirs(
		&mounts, 0, options->name || isatty(STDERR_FILENO) ? REPORT_NOTE : REPORT_EVENT);
	return true;
}

static struct vm *lock_grants(struct vm *vm)
{
	pthread_mutex_lock(&vm->grants_lock);
	return vm;
}

static void unlock_grants(struct vm *vm)
{
	pthread_mutex_unlock(&vm->grants_lock);
}
DEFINE_AUTO(unlock_grants, struct vm *)

bool vm_mount(struct vm *vm, const struct mount_spec *spec, const char *const *hide,
	      const char *const *guest_only, struct err *err)
{
	AUTO(unlock_grants) struct vm *held = lock_grants(vm);
	AUTO(mount_grants_release) struct mount_grants after = { 0 };
	const struct strlist *hidden = &after.globs.patterns[GLOB_HIDE];

	mounts_copy_grants(held->mounts, &after);
	for (size_t i = 0; spec && i < after.count; i++)
		if (mount_spec_equal(&after.specs[i], spec))
			spec = NULL;

	size_t hidden_before = hidden->count, first = after.count;

	if (!vm_check_current(held, err) ||
	    !add_mount_patterns(&after.globs, hide, guest_only, err))
		return false;
	if (spec) {
		mount_grants_add(&after, spec);
		mount_grants_add_git_dir(&after, first);
	}
	if (!network_judge_mounts(held->network, NULL, &after, err) ||
	    !mounts_add(held->mounts, spec ? &after.specs[first] : NULL, after.count - first,
			strlist_vector(hidden) + hidden_before, guest_only, err))
		return false;
	mount_grants_report_git_dirs(&after, first, REPORT_NOTE);
	return true;
}

bool vm_unmount(struct vm *vm, const char *which, struct err *err)
{
	AUTO(unlock_grants) struct vm *held = lock_grants(vm);

	return vm_check_current(held, err) && mounts_remove(held->mounts, which, err);
}

bool vm_replace_policy(struct vm *vm, const cJSON *document, bool trusted, struct err *err)
{
	AUTO(unlock_grants) struct vm *held = lock_grants(vm);
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };

	mounts_copy_grants(held->mounts, &mounts);
	if (!policy || !network_judge_mounts(held->network, policy, &mounts, err)) {
		err->kind = ERR_INVALID;
		return false;
	}
	return proxy_replace_policy(network_proxy(held->network), document, trusted, err);
}
