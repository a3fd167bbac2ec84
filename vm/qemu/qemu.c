#include "vm/qemu/qemu.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/qemu/stop_watch.h"

#define TAIL_BYTES (16 * KIB)

/* A guest must not fill the host's disk through the log. */
#define MAX_REPORTED_BYTES MIB
#define LOG_LINE_OVERHEAD 32

/* Its sockets close a moment apart. On a busy host, it may exit much later. */
#define CLOSE_WAIT_MS 300
#define EXIT_WAIT_MS 5000

/* The end of what came from a descriptor. */
struct tail {
	const char *label;
	int fd;
	struct buf text;
	size_t unreported; /* bytes at the end that are not yet a whole line */
	size_t reported;
};

struct qemu {
	struct qmp qmp;
	pthread_t keeper;
	struct stop_watch watch; /* the keeper's */
	const struct child_spec *spec; /* these two only until the start is settled */
	struct err *start_error;

	struct monitor monitor; /* guards the rest */
	pid_t pid; /* 0 until the start is settled, -1 if it failed */
	struct tail console, messages;
	bool console_closed, ended;
	int signal;
	char *stopped_by; /* why QEMU gave the VM up, or NULL */
};

static void report_lines(struct tail *tail)
{
	for (const char *end; tail->unreported;) {
		const char *line = tail->text.data + tail->text.len - tail->unreported;

		end = memchr(line, '\n', tail->unreported);
		if (!end)
			return;
		tail->unreported -= (size_t)(end + 1 - line);
		tail->reported += (size_t)(end + 1 - line) + LOG_LINE_OVERHEAD;
		if (tail->reported <= MAX_REPORTED_BYTES)
			report_event("%s: %.*s", tail->label, (int)strcspn(line, "\r\n"), line);
	}
}

static void read_tail(struct qemu *qemu, struct tail *tail)
{
	char chunk[4 * KIB];
	ssize_t count = read(tail->fd, chunk, sizeof(chunk));

	if (count <= 0) {
		close_fd(&tail->fd);
		monitor_enter(&qemu->monitor);
		qemu->console_closed = qemu->console.fd < 0;
		monitor_leave(&qemu->monitor);
		return;
	}
	monitor_enter(&qemu->monitor);
	buf_add(&tail->text, chunk, (size_t)count);
	if (tail->text.len > TAIL_BYTES)
		buf_consume(&tail->text, tail->text.len - TAIL_BYTES);
	tail->unreported = MIN(tail->unreported + (size_t)count, tail->text.len);
	monitor_leave(&qemu->monitor);
	report_lines(tail);
}

/* Once QEMU is gone, all that waits for the guest fails. It has written out the disk by now. */
static void end_if_stopped(struct qemu *qemu)
{
	char *why = stop_watch_read(&qemu->watch);

	if (!why)
		return;
	close_fd(&qemu->watch.socket);
	monitor_enter(&qemu->monitor);
	qemu->stopped_by = why;
	monitor_leave(&qemu->monitor);
	kill(-qemu->pid, SIGKILL);
}

static void read_until_exit(struct qemu *qemu)
{
	siginfo_t exit = { 0 };

	while (qemu->console.fd >= 0 || qemu->messages.fd >= 0) {
		struct pollfd fds[] = { { qemu->console.fd, POLLIN },
					{ qemu->messages.fd, POLLIN },
					{ qemu->watch.socket, POLLIN } };

		if (os_poll(fds, ARRAY_SIZE(fds), -1) <= 0)
			continue;
		if (fds[0].revents)
			read_tail(qemu, &qemu->console);
		if (fds[1].revents)
			read_tail(qemu, &qemu->messages);
		if (fds[2].revents)
			end_if_stopped(qemu);
	}

	/* Left unreaped, so that the pid stays ours until qemu_free. */
	while (waitid(P_PID, (id_t)qemu->pid, &exit, WEXITED | WNOWAIT) < 0 && errno == EINTR)
		;
	monitor_enter(&qemu->monitor);
	qemu->ended = true;
	qemu->signal = exit.si_code == CLD_EXITED ? 0 : exit.si_status;
	monitor_notify(&qemu->monitor);
	monitor_leave(&qemu->monitor);
}

/* The parent-death signal comes when the starting thread ends, so this one outlives QEMU. */
static void *keep(void *context)
{
	struct qemu *qemu = context;
	pid_t pid = child_start(qemu->spec, qemu->start_error);

	monitor_enter(&qemu->monitor);
	qemu->pid = pid;
	monitor_notify(&qemu->monitor);
	monitor_leave(&qemu->monitor);
	if (pid > 0)
		read_until_exit(qemu);
	return NULL;
}

static void report_command(const char *const *argv)
{
	AUTO(buf_release) struct buf line = { 0 };

	for (; *argv; argv++) {
		text_add_shell_quoted(&line, *argv);
		buf_add_byte(&line, ' ');
	}
	report_debug("running %s", line.data);
}

static bool launch(struct qemu *qemu, const struct qemu_install *install,
		   const struct qemu_command *command, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };

	strlist_add_all(&argv, STRINGS("esq", QEMU_LAUNCHER_ARG));
	strlist_printf(&argv, "%d", (int)getpid());
	strlist_printf(&argv, "%u",
		       confine_is_refused() ? GRANT_EVERYTHING : command->grants.flags);
	strlist_printf(&argv, "%d", command->grants.rewritten_fd);

	size_t program_index = argv.count;

	strlist_add_all(&argv, STRINGS(install->program, "-nodefaults", "-no-user-config"));
	if (install->firmware_dir)
		strlist_add_all(&argv, STRINGS("-L", install->firmware_dir));
	strlist_add_all(&argv, strlist_vector(&command->args));
	if (report_debugging())
		report_command(strlist_vector(&argv) + program_index);

	/* In a session of its own, QEMU does not get the terminal's Ctrl-C. */
	const struct child_spec spec = {
		.program = os_self_exec_path(),
		.argv = strlist_vector(&argv),
		.env = strlist_vector(&install->env),
		.fds = command->fds.fds,
		.fd_count = command->fds.count,
		.new_session = true,
	};

	qemu->spec = &spec;
	qemu->start_error = err;
	if (!thread_create(&qemu->keeper, keep, qemu, err))
		return false;
	monitor_enter(&qemu->monitor);
	while (!qemu->pid)
		monitor_wait(&qemu->monitor, NO_DEADLINE);
	monitor_leave(&qemu->monitor);
	qemu->spec = NULL;
	qemu->start_error = NULL;
	return qemu->pid > 0;
}

struct qemu *qemu_start(const struct qemu_install *install, struct qemu_command *command,
			struct err *err)
{
	AUTO(qemu_free) struct qemu *qemu = xcalloc(1, sizeof(*qemu));
	int messages[2];

	monitor_init(&qemu->monitor);
	qemu->qmp.socket = qemu_command_add_chardev(command, "qmp");
	qemu->watch.socket = qemu_command_add_chardev(command, "watch");
	qemu->console = (struct tail){ "console", qemu_command_add_chardev(command, "console") };
	qemu->messages = (struct tail){ "qemu", -1 };
	strlist_add_all(&command->args, STRINGS("-qmp", "chardev:qmp", "-qmp", "chardev:watch",
						"-display", "none"));
	if (command->first_errno || !os_pipe(messages)) {
		err_sys(err, command->first_errno ? command->first_errno : errno,
			"cannot start QEMU");
		return NULL;
	}
	set_nonblocking(qemu->watch.socket);
	qemu->messages.fd = messages[0];
	command->fds.fds[STDERR_FILENO] = messages[1];

	bool launched = launch(qemu, install, command, err);

	/* Our copies would hide QEMU's exit. */
	fdlist_close(&command->fds);
	return launched ? take_ptr(&qemu) : NULL;
}

struct qmp *qemu_qmp(struct qemu *qemu)
{
	return &qemu->qmp;
}

pid_t qemu_pid(const struct qemu *qemu)
{
	return qemu->pid;
}

static const char *find_text(const struct tail *tail, const char *text)
{
	return memmem(buf_str(&tail->text), tail->text.len, text, strlen(text));
}

static bool was_denied(const struct tail *messages)
{
	return find_text(messages, strerror(EACCES)) || find_text(messages, strerror(EPERM)) ||
	       find_text(messages, strerror(ENOSYS)) || find_text(messages, "shared libraries");
}

/* QEMU's own words about KVM come before the registers, which would fill the error's detail. */
static void explain_stop(const struct qemu *qemu, struct err *err)
{
	const char *internal = find_text(&qemu->messages, "KVM internal error");
	const char *line = internal ? internal : find_text(&qemu->messages, "KVM: ");
	AUTO(free) char *reason =
		xasprintf("%s%s%.*s", qemu->stopped_by, line ? ": " : "",
			  line ? (int)MIN(strcspn(line, "\r\n"), 200) : 0, line ? line : "");
	AUTO(buf_release) struct buf shown = { 0 };

	text_add_one_line(&shown, reason);
	err_set(err, ERR_FAILED, "QEMU stopped the VM after %s", buf_str(&shown));
	if (line)
		err_hint(err, "if this host's KVM is at fault, use --accel tcg");
}

static void explain_exit(const struct qemu *qemu, struct err *err)
{
	const char *panic = find_text(&qemu->console, "Kernel panic");
	const char *complaint = find_text(&qemu->console, "esq agent: ");

	if (qemu->stopped_by) {
		explain_stop(qemu, err);
	} else if (qemu->signal) {
		err_set(err, ERR_FAILED, "QEMU was ended by signal %d (%s)", qemu->signal,
			strsignal(qemu->signal));
	} else if (panic || complaint) {
		const char *line = panic ? panic : complaint;

		err_set(err, ERR_FAILED, "the guest %s: %.*s",
			panic ? "kernel panicked" : "stopped", (int)MIN(strcspn(line, "\r\n"), 200),
			line);
	} else if (qemu->messages.text.len) {
		err_set(err, ERR_FAILED, "QEMU has ended");
		if (was_denied(&qemu->messages) && !confine_is_refused())
			err_hint(err,
				 "esq confines QEMU; if this one needs more, set ESQ_CONFINE=off");
	} else {
		err_set(err, ERR_FAILED, "the guest shut down or rebooted");
	}
}

bool qemu_explain(struct qemu *qemu, struct err *err)
{
	int64_t began = now_ms();
	AUTO(buf_release) struct buf evidence = { 0 };

	monitor_enter(&qemu->monitor);
	while (!qemu->ended && monitor_wait(&qemu->monitor, began + CLOSE_WAIT_MS))
		;
	while (!qemu->ended && qemu->console_closed &&
	       monitor_wait(&qemu->monitor, began + EXIT_WAIT_MS))
		;
	if (qemu->ended)
		explain_exit(qemu, err);
	buf_add(&evidence, qemu->console.text.data, qemu->console.text.len);
	buf_add(&evidence, qemu->messages.text.data, qemu->messages.text.len);
	monitor_leave(&qemu->monitor);
	return err_detail(err, buf_str(&evidence), evidence.len);
}

void qemu_free(struct qemu *qemu)
{
	if (!qemu)
		return;

	/* The group, in case ESQ_QEMU is a wrapper that does not exec. */
	if (qemu->pid > 0)
		kill(-qemu->pid, SIGKILL);
	if (qemu->pid)
		pthread_join(qemu->keeper, NULL);
	if (qemu->pid > 0)
		child_wait(qemu->pid);
	qmp_close(&qemu->qmp);
	stop_watch_release(&qemu->watch);
	free(qemu->stopped_by);
	close_fd(&qemu->console.fd);
	close_fd(&qemu->messages.fd);
	buf_release(&qemu->console.text);
	buf_release(&qemu->messages.text);
	monitor_destroy(&qemu->monitor);
	free(qemu);
}

void qemu_launcher_main(char **argv, struct err *err)
{
	uint64_t owner, flags, rewritten_fd;

	os_die_with_parent();

	/* An owner that died before that call sends no signal. */
	if (!argv[0] || !argv[1] || !argv[2] || !argv[3] ||
	    !parse_uint(argv[0], 1, INT_MAX, &owner) || !parse_uint(argv[1], 0, INT_MAX, &flags) ||
	    !parse_uint(argv[2], 0, INT_MAX, &rewritten_fd) || getppid() != (pid_t)owner) {
		err_set(err, ERR_FAILED, "cannot start QEMU: its owner has gone");
		return;
	}

	const struct grants grants = { (unsigned)flags, (int)rewritten_fd };
	AUTO(free) char *program = path_absolute(argv[3], err);

	if (!program || !confine_self(program, &grants, err))
		return;

	/* QEMU looks for firmware in the current directory first, and that may be a project's. */
	if (chdir("/") == 0)
		execv(program, argv + 3);
	err_sys(err, errno, "cannot run %s", program);
}
