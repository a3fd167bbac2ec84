/* Commands in a sandbox. */
#include <poll.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/vm_private.h"

#define HANG_MS 30000
#define PING_POLL_MS 100

static bool is_lost(struct sandbox *sandbox)
{
	pthread_rwlock_rdlock(&sandbox->machine_lock);
	bool lost = !link_check(sandbox->machine->link, &(struct err){ 0 });
	pthread_rwlock_unlock(&sandbox->machine_lock);
	return lost;
}

static void explain(void *context, struct err *err)
{
	if (is_lost(context))
		sandbox_failure(context, err);
}

/* Nothing listens on port 0, and every agent that was ever stored says so. */
static int probe(void *context)
{
	return sandbox_connect(context, 0, &(struct err){ 0 });
}

/* It stands still while a checkpoint has the guest paused. */
static int64_t guest_time(struct sandbox *sandbox)
{
	pthread_rwlock_rdlock(&sandbox->machine_lock);
	int64_t time = link_now(sandbox->machine->link);
	pthread_rwlock_unlock(&sandbox->machine_lock);
	return time;
}

bool sandbox_ping(struct sandbox *sandbox, struct err *err)
{
	AUTO(close) int answer = probe(sandbox);
	int64_t deadline = guest_time(sandbox) + HANG_MS;

	while (answer >= 0 && poll(&(struct pollfd){ answer, POLLIN }, 1, PING_POLL_MS) <= 0)
		if (guest_time(sandbox) > deadline)
			return err_set(err, ERR_GUEST_LOST, "the guest has not answered for %d s",
				       HANG_MS / 1000);
	return true;
}

bool sandbox_ping_or_give_up(struct sandbox *sandbox, struct err *err)
{
	if (sandbox_ping(sandbox, err))
		return true;
	pthread_rwlock_rdlock(&sandbox->machine_lock);
	link_cut(sandbox->machine->link);
	pthread_rwlock_unlock(&sandbox->machine_lock);
	return false;
}

static bool take_slot(struct sandbox *sandbox, struct err *err)
{
	unsigned limit = sandbox->options.max_processes;

	monitor_enter(&sandbox->monitor);
	bool has_room = sandbox->active_processes < limit;
	sandbox->active_processes += has_room;
	monitor_leave(&sandbox->monitor);
	if (has_room)
		return true;
	err_set(err, ERR_BUSY, "%u commands are running already, which is the limit", limit);
	return err_hint(err, "wait for one to end, or start the sandbox with --max-processes N");
}

static void free_slot(void *context)
{
	struct sandbox *sandbox = context;

	monitor_enter(&sandbox->monitor);
	sandbox->active_processes--;
	monitor_leave(&sandbox->monitor);
}

unsigned sandbox_active_processes(struct sandbox *sandbox)
{
	monitor_enter(&sandbox->monitor);
	unsigned count = sandbox->active_processes;
	monitor_leave(&sandbox->monitor);
	return count;
}

static char *resolve_cwd(const struct sandbox *sandbox, const char *cwd)
{
	if (cwd && cwd[0] != '/')
		return path_join(sandbox->info.default_cwd, cwd);
	return xstrdup(cwd ? cwd : sandbox->info.default_cwd);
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

static struct process *start(struct sandbox *sandbox, struct process_spec spec, struct err *err)
{
	const struct process_owner owner = { explain, spec.task ? NULL : free_slot, sandbox,
					     probe };
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(free) char *cwd = spec.user && !spec.cwd ? NULL : resolve_cwd(sandbox, spec.cwd);

	if (!sandbox_sync_mounts(sandbox, err)) {
		explain(sandbox, err);
		return NULL;
	}
	if (!spec.env_is_whole)
		strlist_add_all(&env, strlist_vector(&sandbox->env));
	if (spec.user)
		drop_identity(&env, sandbox->options.env);
	for (const char *const *each = spec.env; each && *each; each++)
		strlist_put_env(&env, *each);
	spec.env = strlist_vector(&env);
	spec.cwd = cwd;

	pthread_rwlock_rdlock(&sandbox->machine_lock);
	struct process *process = guest_process_start(sandbox->machine->link, &spec, &owner, err);
	pthread_rwlock_unlock(&sandbox->machine_lock);
	if (!process)
		explain(sandbox, err);
	return process;
}

struct process *sandbox_spawn(struct sandbox *sandbox, const struct process_spec *spec,
			      struct err *err)
{
	if (spec->task)
		return start(sandbox, *spec, err);
	if (!take_slot(sandbox, err))
		return NULL;

	struct process *process = start(sandbox, *spec, err);

	if (!process)
		free_slot(sandbox);
	return process;
}

bool sandbox_run(struct sandbox *sandbox, const struct process_spec *spec, const struct run_io *io,
		 struct process_result *result, struct err *err)
{
	return process_run(sandbox_spawn(sandbox, spec, err), io, result, err);
}

bool sandbox_task(struct sandbox *sandbox, const char *const *argv, const void *input,
		  size_t input_len, struct buf *output, struct err *err)
{
	const struct process_spec spec = task_spec(argv, input_len > 0);

	return task_run(sandbox_spawn(sandbox, &spec, err), input, input_len, output, err);
}
