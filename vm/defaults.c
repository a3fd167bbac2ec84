/* What a command gets unless it asks for something else: its directory, user and variables. */
#include <string.h>

#include "mux/protocol.h"
#include "mux/record.h"
#include "util/files.h"
#include "util/report.h"
#include "vm/guest/guest_process.h"
#include "vm/vm_private.h"

#define DEFAULT_CWD "/workspace"
#define MAX_ACCOUNT (16 * KIB)

static void add_variable(struct strlist *env, const char *text)
{
	const char *value = strchr(text, '=') ? NULL : getenv(text);
	AUTO(free) char *assignment = value ? xasprintf("%s=%s", text, value) : xstrdup(text);

	if (strchr(assignment, '='))
		strlist_put_env(env, assignment);
	else
		report_warning("%s is not set here, so the sandbox's commands start without it",
			       text);
}

/* The guest enforces the owners in these, so the user could not write. They are not served yet. */
static bool give_cow_mounts(struct vm *vm, uint32_t uid, struct err *err)
{
	const struct mount_options *asked = &vm->options.mounts;
	AUTO(mount_grants_release) struct mount_grants grants = { 0 };

	if (vm->options.checkpoint || asked->cow_owner || !mount_options_count_cow(asked))
		return true;
	mounts_copy_grants(vm->mounts, &grants);
	for (size_t i = 0; i < grants.count; i++)
		grants.specs[i].cow_owner = grants.specs[i].copy_on_write ? uid : 0;
	mounts_free(take_ptr(&vm->mounts));
	return (vm->mounts = mounts_open(&grants, false, err));
}

/* A user that the guest lacks fails each command instead, so that root can still add it. */
static bool take_image_user(struct vm *vm, struct err *err)
{
	const char *const argv[] = { "user-find", vm->image->user, NULL };
	struct process_spec task = task_spec(argv, false);
	AUTO(buf_release) struct buf answer = { 0 };
	struct record account;

	task.max_output = MAX_ACCOUNT;
	if (!task_run(guest_process_start(vm->machine->link, &task, NULL, err), NULL, 0, &answer,
		      err))
		return err_wrap(err, "cannot look up the image's user");
	if (record_parse(buf_str(&answer), answer.len, answer.len, &account) != PARSE_OK)
		return true;

	AUTO(free) char *name = record_string(&account, TAG_USER);
	AUTO(free) char *home = record_string(&account, TAG_HOME);

	if (home)
		strlist_printf(&vm->env, "HOME=%s", home);
	if (name && *name) {
		strlist_printf(&vm->env, "USER=%s", name);
		strlist_printf(&vm->env, "LOGNAME=%s", name);
	}
	return give_cow_mounts(vm, (uint32_t)MIN(record_number(&account, TAG_UID), INT32_MAX), err);
}

bool vm_choose_defaults(struct vm *vm, struct err *err)
{
	const char *first_mount = mounts_default_cwd(vm->mounts);
	const char *without_mount = vm->image->workdir ? vm->image->workdir : DEFAULT_CWD;

	vm->default_cwd = vm->options.cwd ? path_collapse(vm->options.cwd)
					  : xstrdup(first_mount ? first_mount : without_mount);
	vm->info.default_cwd = vm->default_cwd;
	strlist_add(&vm->env, "PATH=" GUEST_PATH);
	if (!vm->image->user)
		strlist_add_all(&vm->env, STRINGS("HOME=/root", "USER=root", "LOGNAME=root"));
	else if (!take_image_user(vm, err))
		return false;
	strlist_add_all(&vm->env, STRINGS("LANG=C.UTF-8", "LC_ALL=C.UTF-8"));
	strlist_printf(&vm->env, "SHELL=%s", vm->info.shell);
	for (size_t i = 0; i < vm->image->env.count; i++)
		strlist_put_env(&vm->env, vm->image->env.items[i]);
	network_add_env(vm->network, &vm->env);
	for (const char *const *text = vm->options.env; text && *text; text++)
		add_variable(&vm->env, *text);
	return true;
}
