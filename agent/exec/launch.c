/*
 * Under emulation a fork costs as much as a small program's whole run, so a program's child shares
 * the agent's memory until it execs. The agent goes on meanwhile. The child therefore only reads
 * its struct launch, and calls nothing in libc.
 */
#include "agent/exec/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "agent/exec/become.h"
#include "agent/exec/raw_syscall.h"
#include "agent/init/handover.h"
#include "agent/tasks/tasks.h"
#include "mux/protocol.h"

/* The kernel's signal set and struct sigaction, as all zeros: no signal, and SIG_DFL. */
#define KERNEL_SIGSET_BYTES 8
static const long zeros[4];

struct launch {
	struct launch *next;
	pid_t pid;
	int fds[CHILD_FDS];
	bool tty, env_is_whole;
	struct rlimit tree_mark;
	char *cwd, *user;
	struct strlist argv, env;
	struct strlist places; /* where the program may be, in order */
	const char **script_argv; /* the shell, a slot for the script, then the arguments */
	_Alignas(16) char stack[KIB];
};

static struct launch *launches;

static _Noreturn void fail(enum spawn_stage stage, long result)
{
	const struct launch_failure failure = { (int)stage, (int)-result };

	raw_syscall(SYS_write, STATUS_FD, &failure, sizeof(failure));
	for (;;)
		raw_syscall(SYS_exit_group, 127, 0, 0);
}

static void must(enum spawn_stage stage, long result)
{
	if (result < 0)
		fail(stage, result);
}

static void set_up_process(struct launch *launch)
{
	/* The agent's own descriptors take the low numbers, so none of these is overwritten. */
	for (int fd = 0; fd < CHILD_FDS; fd++)
		raw_syscall(SYS_dup3, launch->fds[fd], fd, fd == STATUS_FD ? O_CLOEXEC : 0);

	/* Stuck on a mount before its exec, it must not keep other commands' pipes open. */
	raw_syscall(SYS_close_range, CHILD_FDS, ~0U, 0);
	must(STAGE_SETUP, raw_syscall(SYS_setsid, 0, 0, 0));
	if (launch->tree_mark.rlim_cur)
		raw_syscall(SYS_prlimit64, 0, RLIMIT_LOCKS, &launch->tree_mark);
	if (launch->tty)
		must(STAGE_SETUP, raw_syscall(SYS_ioctl, STDIN_FILENO, TIOCSCTTY, 0));
	raw_syscall4(SYS_rt_sigaction, SIGPIPE, (long)zeros, 0, KERNEL_SIGSET_BYTES);
	raw_syscall4(SYS_rt_sigprocmask, SIG_SETMASK, (long)zeros, 0, KERNEL_SIGSET_BYTES);
	if (launch->user && !become_user(launch->user, launch->env_is_whole ? NULL : &launch->env,
					 !launch->cwd || launch->cwd[0] != '/'))
		fail(STAGE_USER, -errno);
	if (launch->cwd)
		must(STAGE_CWD, raw_syscall(SYS_chdir, launch->cwd, 0, 0));
}

static int run_program(void *context)
{
	struct launch *launch = context;
	long cause = -ENOENT;

	set_up_process(launch);
	for (size_t i = 0; i < launch->places.count; i++) {
		const char *place = launch->places.items[i];
		long result = raw_syscall(SYS_execve, place, launch->argv.items, launch->env.items);

		/* As other launchers do, a script without a #! line goes to the shell. */
		if (result == -ENOEXEC) {
			launch->script_argv[1] = place;
			raw_syscall(SYS_execve, "/bin/sh", launch->script_argv, launch->env.items);
		}
		if (result != -ENOENT && result != -ENOTDIR)
			cause = result;
		if (cause != -ENOENT && cause != -EACCES)
			break;
	}
	fail(STAGE_EXEC, cause);
}

static _Noreturn void run_task(struct launch *launch)
{
	task_fn *task = task_find(launch->argv.items[0]);

	handover_drop_protection();
	set_up_process(launch);
	if (!task)
		fail(STAGE_EXEC, -ENOENT);
	environ = (char **)strlist_vector(&launch->env);
	raw_syscall(SYS_close_range, STATUS_FD, ~0U, 0);
	exit(task((int)launch->argv.count, launch->argv.items));
}

static void add_places(struct strlist *places, const char *path, const char *program)
{
	for (const char *dir = path;; dir += strcspn(dir, ":") + 1) {
		int len = (int)strcspn(dir, ":");

		strlist_printf(places, "%.*s%s%s", len, dir, len ? "/" : "", program);
		if (!dir[len])
			return;
	}
}

static void plan_program(struct launch *launch, char *arg0)
{
	const char *path = strlist_get_env(&launch->env, "PATH");
	char *program = launch->argv.items[0];

	if (strchr(program, '/')) {
		strlist_add(&launch->places, program);
	} else if (*program) {
		add_places(&launch->places, path ? path : GUEST_PATH, program);

		/* An image's or a client's PATH may leave out the administrator's tools. */
		if (path && !strstr(path, GUEST_SBIN_PATH))
			add_places(&launch->places, GUEST_SBIN_PATH, program);
	}
	if (arg0) {
		free(program);
		launch->argv.items[0] = arg0;
	}
	launch->script_argv = xcalloc(launch->argv.count + 2, sizeof(*launch->script_argv));
	launch->script_argv[0] = "sh";
	for (size_t i = 1; i < launch->argv.count; i++)
		launch->script_argv[i + 1] = launch->argv.items[i];
}

static void launch_free(struct launch *launch)
{
	free(launch->cwd);
	free(launch->user);
	strlist_release(&launch->argv);
	strlist_release(&launch->env);
	strlist_release(&launch->places);
	free(launch->script_argv);
	free(launch);
}
DEFINE_AUTO(launch_free, struct launch *)

pid_t launch(const struct record *request, uint64_t tree_mark, const int fds[CHILD_FDS])
{
	AUTO(launch_free) struct launch *launch = xcalloc(1, sizeof(*launch));
	uint64_t flags = record_number(request, TAG_FLAGS);

	memcpy(launch->fds, fds, sizeof(launch->fds));
	launch->tree_mark = (struct rlimit){ tree_mark, RLIM_INFINITY };
	launch->tty = flags & SPAWN_TTY;
	launch->env_is_whole = flags & SPAWN_WHOLE_ENV;
	launch->cwd = record_string(request, TAG_CWD);
	launch->user = record_string(request, TAG_USER);
	record_strings(request, TAG_ARG, &launch->argv);
	record_strings(request, TAG_ENV, &launch->env);
	if (!launch->argv.count) {
		errno = EINVAL;
		return -1;
	}
	if (flags & SPAWN_TASK) {
		launch->pid = fork();
		if (launch->pid == 0)
			run_task(launch);
		return launch->pid;
	}
	plan_program(launch, record_string(request, TAG_ARG0));

	/* Becoming a user takes libc, and processes that share memory share their OOM score. */
	if (launch->user || handover_done()) {
		launch->pid = fork();
		if (launch->pid == 0) {
			handover_drop_protection();
			run_program(launch);
		}
		return launch->pid;
	}
	launch->pid = clone(run_program, launch->stack + sizeof(launch->stack), CLONE_VM | SIGCHLD,
			    launch);
	if (launch->pid < 0)
		return -1;
	launch->next = launches;
	launches = take_ptr(&launch);
	return launches->pid;
}

void launch_forget(pid_t pid)
{
	for (struct launch **link = &launches; *link; link = &(*link)->next) {
		struct launch *found = *link;

		if (found->pid == pid) {
			*link = found->next;
			launch_free(found);
			return;
		}
	}
}
