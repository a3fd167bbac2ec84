/* Commands in a sandbox. */
#include <poll.h>

#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/vm_private.h"

#define HANG_MS 30000
#define PING_POLL_MS 100

static bool is_lost(struct vm *vm)
{
	pthread_rwlock_rdlock(&vm->machine_lock);
	bool lost = !link_check(vm->machine->link, &(struct err){ 0 });
	pthread_rwlock_unlock(&vm->machine_lock);
	return lost;
}

static void explain(void *context, struct err *err)
{
	if (is_lost(context))
		vm_failure(context, err);
}

/* Nothing listens on port 0, and every agent that was ever stored says so. */
static int probe(void *context)
{
	return vm_connect(context, 0, &(struct err){ 0 });
}

/* It stands still while a checkpoint has the guest paused. */
static int64_t guest_time(struct vm *vm)
{
	pthread_rwlock_rdlock(&vm->machine_lock);
	int64_t time = link_now(vm->machine->link);
	pthread_rwlock_unlock(&vm->machine_lock);
	return time;
}

bool vm_ping(struct vm *vm, struct err *err)
{
	AUTO(close) int answer = probe(vm);
	int64_t deadline = guest_time(vm) + HANG_MS;

	while (answer >= 0 && os_poll(&(struct pollfd){ answer, POLLIN }, 1, PING_POLL_MS) <= 0)
		if (guest_time(vm) > deadline)
			return err_set(err, ERR_GUEST_LOST, "the guest has not answered for %d s",
				       HANG_MS / 1000);
	return true;
}

bool vm_ping_or_give_up(struct vm *vm, struct err *err)
{
	if (vm_ping(vm, err))
		return true;
	pthread_rwlock_rdlock(&vm->machine_lock);
	link_cut(vm->machine->link);
	pthread_rwlock_unlock(&vm->machine_lock);
	return false;
}

static void leave_queue(void *context)
{
	queue_leave(&((struct vm *)context)->queue);
}

unsigned vm_active_processes(struct vm *vm)
{
	monitor_enter(&vm->monitor);
	unsigned count = vm->queue.running;
	monitor_leave(&vm->monitor);
	return count;
}

/* NULL for the user's home. */
static char *resolve_cwd(const struct vm *vm, const struct process_spec *spec)
{
	const char *cwd = spec->cwd;

	if (spec->user && (cwd ? streq(cwd, "~") : !vm->image->workdir && !vm->options.cwd))
		return NULL;
	if (cwd && spec->action == JOB_RUN && skip_prefix(cwd, "~/"))
		return xasprintf(".%s", cwd + 1); /* the agent goes on from the home */
	if (cwd && cwd[0] != '/')
		return path_join(vm->info.default_cwd, cwd);
	return xstrdup(cwd ? cwd : vm->info.default_cwd);
}

/* given holds KEY or KEY=VALUE, and may be NULL. */
static bool is_given(const char *const *given, const char *assignment)
{
	size_t len = strcspn(assignment, "=");

	for (; given && *given; given++)
		if (strcspn(*given, "=") == len && strncmp(*given, assignment, len) == 0 &&
		    ((*given)[len] || getenv(*given)))
			return true;
	return false;
}

/* The agent fills in a user's own, but for those that the sandbox was given. */
static void drop_identity(struct strlist *env, const char *const *given)
{
	for (size_t i = env->count; i--;) {
		const char *item = env->items[i];

		if ((skip_prefix(item, "HOME=") || skip_prefix(item, "USER=") ||
		     skip_prefix(item, "LOGNAME=") || skip_prefix(item, "SHELL=")) &&
		    !is_given(given, item))
			strlist_remove(env, i);
	}
}

/* Jobs have a limit of their own, and one must be within reach however busy the sandbox is. */
static bool is_counted(const struct process_spec *spec)
{
	return !spec->task && !spec->detach && !spec->action;
}

static struct process *start(void *context, const struct process_spec *given, struct err *err)
{
	struct vm *vm = context;
	struct process_spec spec = *given;
	const struct process_owner owner = { explain, is_counted(given) ? leave_queue : NULL, vm,
					     probe };
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(free) char *cwd = resolve_cwd(vm, &spec);
	const char *image_user = vm->image->user;

	/* A job may be what keeps the mounts busy. */
	if ((!spec.action || spec.action == JOB_RUN) && !vm_sync_mounts(vm, err)) {
		explain(vm, err);
		return NULL;
	}
	if (!spec.env_is_whole)
		strlist_add_all(&env, strlist_vector(&vm->env));
	if (image_user && !spec.user && !spec.task)
		spec.user = spec.as_root ? "root" : image_user;
	if (!spec.user && cwd && cwd[0] != '/')
		spec.user = "root";
	if (spec.user && !(image_user && streq(spec.user, image_user)))
		drop_identity(&env, vm->options.env);
	for (const char *const *each = spec.env; each && *each; each++)
		strlist_put_env(&env, *each);
	spec.env = strlist_vector(&env);
	spec.cwd = cwd;
	spec.spare_group =
		process_starts_job(&spec) || (vm->options.keeps_background_jobs && !spec.task);

	pthread_rwlock_rdlock(&vm->machine_lock);
	struct process *process = guest_process_start(vm->machine->link, &spec, &owner, err);
	pthread_rwlock_unlock(&vm->machine_lock);
	if (!process)
		explain(vm, err);
	return process;
}

void vm_open_queue(struct vm *vm)
{
	vm->queue = (struct queue){
		.monitor = &vm->monitor,
		.limit = vm->options.max_processes,
		.start = start,
		.context = vm,
	};
}

struct process *vm_spawn(struct vm *vm, const struct process_spec *spec, struct err *err)
{
	return is_counted(spec) ? queue_start(&vm->queue, spec, err) : start(vm, spec, err);
}

bool vm_run(struct vm *vm, const struct process_spec *spec, const struct run_io *io,
	    struct process_result *result, struct err *err)
{
	return process_run(vm_spawn(vm, spec, err), io, result, err);
}

bool vm_task(struct vm *vm, const char *const *argv, const void *input, size_t input_len,
	     struct buf *output, struct err *err)
{
	const struct process_spec spec = task_spec(argv, input_len > 0);

	return task_run(vm_spawn(vm, &spec, err), input, input_len, output, err);
}

bool vm_trust_ca(struct vm *vm, const char *certificate, struct err *err)
{
	AUTO(free) char *trusted = take_ptr(&vm->machine->trusted_ca);

	return (trusted && streq(trusted, certificate)) ||
	       vm_task(vm, STRINGS("trust-ca", certificate), NULL, 0, NULL, err);
}
