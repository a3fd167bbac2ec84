#include "agent/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "agent/tasks.h"
#include "mux/protocol.h"

enum {
	STATUS_FD = 3,
	CHILD_FDS
};

static _Noreturn void fail_child(enum spawn_stage stage)
{
	struct spawn_failure failure = { .stage = (int)stage, .error = errno };

	_exit(write(STATUS_FD, &failure, sizeof(failure)) < 0 ? 126 : 127);
}

static _Noreturn void run_task(struct strlist *argv)
{
	task_fn *task = task_find(argv->items[0]);

	if (!task) {
		errno = ENOENT;
		fail_child(STAGE_EXEC);
	}
	syscall(SYS_close_range, STATUS_FD, ~0U, 0);
	exit(task((int)argv->count, argv->items));
}

/* As other launchers do, a script without a #! line goes to the shell. */
static void run_as_script(const char *program, const struct strlist *argv)
{
	struct strlist words = { 0 };

	strlist_add_all(&words, STRINGS("sh", "-c", "\"$0\" \"$@\"", program));
	strlist_add_all(&words, strlist_vector(argv) + 1);
	execv("/bin/sh", words.items);
}

/* Commands run as root, yet the protocol's PATH leaves out the administrator's tools. */
static void run_from_sbin(const char *program, const struct strlist *argv)
{
	for (const char *const *dir = STRINGS("/usr/local/sbin", "/usr/sbin", "/sbin"); *dir; dir++)
		execv(xasprintf("%s/%s", *dir, program), argv->items);
	errno = ENOENT;
}

static _Noreturn void run_program(const struct record *request, struct strlist *argv)
{
	char *program = argv->items[0];
	char *arg0 = record_string(request, TAG_ARG0);

	if (arg0)
		argv->items[0] = arg0;
	execvp(program, argv->items);
	if (errno == ENOEXEC)
		run_as_script(program, argv);
	else if (errno == ENOENT && !strchr(program, '/'))
		run_from_sbin(program, argv);
	fail_child(STAGE_EXEC);
}

static _Noreturn void run_child(const struct record *request, const int fds[CHILD_FDS])
{
	uint64_t flags = record_number(request, TAG_FLAGS);
	char *cwd = record_string(request, TAG_CWD);
	struct strlist argv = { 0 };
	struct strlist env = { 0 };
	sigset_t none;

	/* The agent's own descriptors take the low numbers, so none of these is overwritten. */
	for (int fd = 0; fd < CHILD_FDS; fd++)
		dup3(fds[fd], fd, fd == STATUS_FD ? O_CLOEXEC : 0);
	if (setsid() < 0 || ((flags & SPAWN_TTY) && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
		fail_child(STAGE_SETUP);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (cwd && chdir(cwd) < 0)
		fail_child(STAGE_CWD);

	record_strings(request, TAG_ENV, &env);
	environ = (char **)strlist_vector(&env);
	record_strings(request, TAG_ARG, &argv);
	errno = EINVAL;
	if (!argv.count)
		fail_child(STAGE_SETUP);
	if (flags & SPAWN_TASK)
		run_task(&argv);
	run_program(request, &argv);
}

static bool open_pipe(int *ours, int *theirs, bool we_read)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	*ours = ends[!we_read];
	*theirs = ends[we_read];
	return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

static bool duplicate(int fd, int *copy)
{
	*copy = fcntl(fd, F_DUPFD_CLOEXEC, CHILD_FDS);
	return *copy >= 0;
}

static bool open_null(int *fd)
{
	*fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	return *fd >= 0;
}

void resize_terminal(int terminal, const struct record *record)
{
	struct winsize size = {
		.ws_row = (unsigned short)record_number(record, TAG_ROWS),
		.ws_col = (unsigned short)record_number(record, TAG_COLUMNS),
	};

	ioctl(terminal, TIOCSWINSZ, &size);
}

static bool open_terminal(const struct record *request, struct spawned *ours, int *theirs)
{
	ours->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (ours->terminal < 0 || unlockpt(ours->terminal) < 0)
		return false;
	resize_terminal(ours->terminal, request);
	theirs[0] = ioctl(ours->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	return theirs[0] >= 0 && duplicate(theirs[0], &theirs[1]) &&
	       duplicate(theirs[0], &theirs[2]) && duplicate(ours->terminal, &ours->in) &&
	       duplicate(ours->terminal, &ours->out);
}

static bool open_stdio(const struct record *request, struct spawned *ours, int *theirs)
{
	uint64_t flags = record_number(request, TAG_FLAGS);

	if (flags & SPAWN_DETACH)
		return open_null(&theirs[0]) && open_null(&theirs[1]) && open_null(&theirs[2]);
	if (flags & SPAWN_TTY)
		return open_terminal(request, ours, theirs);
	if (flags & SPAWN_PIPE_STDIN ? !open_pipe(&ours->in, &theirs[0], false)
				     : !open_null(&theirs[0]))
		return false;
	if (!open_pipe(&ours->out, &theirs[1], true))
		return false;
	if (flags & SPAWN_MERGE_STDERR)
		return duplicate(theirs[1], &theirs[2]);
	return open_pipe(&ours->errors, &theirs[2], true);
}

bool spawn(const struct record *request, struct spawned *spawned)
{
	struct spawned ours = { -1, -1, -1, -1, -1, -1 };
	int theirs[CHILD_FDS] = { -1, -1, -1, -1 };

	if (open_stdio(request, &ours, theirs) && open_pipe(&ours.status, &theirs[STATUS_FD], true))
		ours.pid = fork();
	if (ours.pid == 0)
		run_child(request, theirs);
	for (int fd = 0; fd < CHILD_FDS; fd++)
		close_fd(&theirs[fd]);
	if (ours.pid > 0) {
		*spawned = ours;
		return true;
	}
	close_fd(&ours.in);
	close_fd(&ours.out);
	close_fd(&ours.errors);
	close_fd(&ours.terminal);
	close_fd(&ours.status);
	return false;
}
