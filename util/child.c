#include "util/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define MAX_OUTPUT MIB
#define KEPT_STDERR (8 * KIB)
#define EXIT_LOOK_MS 20

/* The spawn helpers return 0 or an errno value, as posix_spawn does. */
static int map_descriptors(posix_spawn_file_actions_t *actions, const struct child_spec *spec,
			   int *copies)
{
	int count = (int)spec->fd_count;
	int failure = 0;

	for (int i = 0; i < count && !failure; i++) {
		int source = spec->fds[i];

		if (source < 0) {
			failure = posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR,
								   0);
			continue;
		}
		/* A source among the targets could be overwritten before its turn. */
		if (source < count)
			source = copies[i] = fcntl(source, F_DUPFD_CLOEXEC, count);
		failure = source < 0 ? errno : posix_spawn_file_actions_adddup2(actions, source, i);
	}
	return failure;
}

static void set_attributes(posix_spawnattr_t *attr, const struct child_spec *spec)
{
	sigset_t signals;

	sigemptyset(&signals);
	posix_spawnattr_setsigmask(attr, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(attr, &signals);
	posix_spawnattr_setflags(attr, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
					       (spec->new_session ? POSIX_SPAWN_SETSID : 0));
}

static int spawn(const struct child_spec *spec, int *copies, pid_t *pid)
{
	char *const *argv = (char *const *)spec->argv;
	char *const *env = spec->env ? (char *const *)spec->env : environ;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attr;

	if (posix_spawn_file_actions_init(&actions) != 0 || posix_spawnattr_init(&attr) != 0)
		return ENOMEM;
	set_attributes(&attr, spec);

	int failure = map_descriptors(&actions, spec, copies);

	if (!failure)
		failure = os_spawn_close_from(&actions, &attr, (int)spec->fd_count);
	if (!failure)
		failure = spec->program
				  ? posix_spawn(pid, spec->program, &actions, &attr, argv, env)
				  : posix_spawnp(pid, argv[0], &actions, &attr, argv, env);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attr);
	return failure;
}

pid_t child_start(const struct child_spec *spec, struct err *err)
{
	AUTO(free) int *copies = xcalloc(spec->fd_count, sizeof(*copies));
	pid_t pid = -1;

	for (size_t i = 0; i < spec->fd_count; i++)
		copies[i] = -1;

	int failure = spawn(spec, copies, &pid);

	for (size_t i = 0; i < spec->fd_count; i++)
		close_fd(&copies[i]);
	if (failure)
		err_sys(err, failure, "cannot run %s",
			spec->program ? spec->program : spec->argv[0]);
	return failure ? -1 : pid;
}

int child_wait(pid_t pid)
{
	int status;

	while (waitpid(pid, &status, 0) < 0)
		if (errno != EINTR)
			return -1;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void read_ready(struct pollfd *source, struct buf *into)
{
	if (!source->revents)
		return;

	ssize_t got = read(source->fd, buf_reserve(into, 16 * KIB), 16 * KIB);

	buf_commit(into, got < 0 ? 0 : (size_t)got);
	if (got == 0 || (got < 0 && errno != EINTR))
		source->fd = -1;
}

static bool has_ended(pid_t pid)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/*
 * Reads both to their end, or stops with false once stdout is over the limit or the time is up.
 * With a deadline it goes by the child's end instead, since a daemon of the child's may keep the
 * pipes.
 */
static bool collect(pid_t pid, int64_t deadline, int out_fd, struct buf *out, int log_fd,
		    struct buf *log)
{
	struct pollfd sources[] = { { out_fd, POLLIN }, { log_fd, POLLIN } };
	bool is_timed = deadline != NO_DEADLINE;

	while (is_timed || sources[0].fd >= 0 || sources[1].fd >= 0) {
		bool ended = is_timed && has_ended(pid);
		int pause_ms = is_timed ? EXIT_LOOK_MS : -1;
		int ready = os_poll(sources, ARRAY_SIZE(sources), ended ? 0 : pause_ms);

		if (ready < 0)
			continue;
		if (ended && !ready)
			break;
		read_ready(&sources[0], out);
		read_ready(&sources[1], log);
		buf_consume(log, log->len - MIN(log->len, KEPT_STDERR));
		if (out->len > MAX_OUTPUT || !ms_until(deadline))
			return false;
	}
	return true;
}

static bool open_pipe(int *reader, int *writer)
{
	int fds[2];

	if (!os_pipe(fds))
		return false;
	*reader = fds[0];
	*writer = fds[1];
	return true;
}

static bool run(const char *const *argv, const char *const *env, int input, int timeout_ms,
		struct buf *output, struct err *err)
{
	int64_t deadline = timeout_ms ? now_ms() + timeout_ms : NO_DEADLINE;
	AUTO(close) int out_reader = -1;
	AUTO(close) int out_writer = -1;
	AUTO(close) int log_reader = -1;
	AUTO(close) int log_writer = -1;
	AUTO(buf_release) struct buf out = { 0 };
	AUTO(buf_release) struct buf log = { 0 };

	if ((output && !open_pipe(&out_reader, &out_writer)) ||
	    !open_pipe(&log_reader, &log_writer))
		return err_sys(err, errno, "cannot run %s", argv[0]);

	const int fds[] = { input, out_writer, log_writer };
	const struct child_spec spec = { .argv = argv, .env = env, .fds = fds, .fd_count = 3 };
	pid_t pid = child_start(&spec, err);

	if (pid < 0)
		return false;
	close_fd(&out_writer);
	close_fd(&log_writer);
	if (!collect(pid, deadline, out_reader, &out, log_reader, &log)) {
		kill(pid, SIGKILL);
		child_wait(pid);
		if (out.len <= MAX_OUTPUT)
			return err_set(err, ERR_TIMEOUT, "%s did not end in %d s", argv[0],
				       timeout_ms / 1000);
		return err_set(err, ERR_FAILED, "%s printed more than 1 MiB", argv[0]);
	}

	int status = child_wait(pid);

	if (output)
		buf_add(output, out.data, out.len);
	if (status == 0)
		return true;
	err_set(err, ERR_FAILED, "%s failed with status %d", argv[0], status);
	return err_detail(err, buf_str(&log), log.len);
}

bool child_run(const char *const *argv, const char *const *env, struct buf *output, struct err *err)
{
	return run(argv, env, -1, 0, output, err);
}

bool child_ask(const char *const *argv, const char *question, int timeout_ms, struct buf *output,
	       struct err *err)
{
	AUTO(close) int reader = -1;
	AUTO(close) int writer = -1;

	if (!open_pipe(&reader, &writer) || !write_all(writer, question, strlen(question)))
		return err_sys(err, errno, "cannot run %s", argv[0]);
	close_fd(&writer);
	return run(argv, NULL, reader, timeout_ms, output, err);
}
