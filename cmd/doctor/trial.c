#include "cmd/doctor/trial.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/qemu/accel.h"

#define MAX_OUTPUT (4 * MIB)
#define LOOK_EVERY_MS 5
#define GRACE_MS 5000
#define REMOVAL_MS 120000

static const int ending_signals[] = { SIGINT, SIGTERM, SIGHUP };
static volatile sig_atomic_t caught;

static void note_signal(int number)
{
	caught = number;
}

static void catch_signals(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		if (signal(ending_signals[i], note_signal) == SIG_IGN)
			signal(ending_signals[i], SIG_IGN);
}

void trial_obey_signal(void)
{
	if (!caught)
		return;
	signal(caught, SIG_DFL);
	raise(caught);
}

static void set_variable(struct trial *trial, const char *name, const char *value)
{
	AUTO(free) char *assignment = xasprintf("%s=%s", name, value ? value : "");

	strlist_put_env(&trial->env, assignment);
}

static bool choose_variables(struct trial *trial, const struct store *store, enum accel accel,
			     struct err *err)
{
	const char *qemu = given_or_env(NULL, "ESQ_QEMU");

	for (char **variable = environ; *variable; variable++)
		if (!skip_prefix(*variable, "ESQ_SANDBOX=") &&
		    !skip_prefix(*variable, "ESQ_UPSTREAM_"))
			strlist_add(&trial->env, *variable);
	set_variable(trial, "XDG_STATE_HOME", trial->dir);
	set_variable(trial, "XDG_CONFIG_HOME", trial->dir);
	set_variable(trial, "ESQ_CACHE_DIR", store->cache);
	set_variable(trial, "ESQ_WHEEL_DIR", store->wheel_dir);
	set_variable(trial, "PIP_INDEX_URL", store->index_url);
	set_variable(trial, "ESQ_ACCEL", accel_name(accel));
	if (!qemu || !strchr(qemu, '/'))
		return true;

	AUTO(free) char *program = path_absolute(qemu, err);

	set_variable(trial, "ESQ_QEMU", program);
	return program;
}

bool trial_open(struct trial *trial, const struct store *store, enum accel accel, struct err *err)
{
	const char *chosen = getenv("TMPDIR");
	const char *parent = chosen && *chosen == '/' ? chosen : "/tmp";
	AUTO(free) char *dir = path_join(parent, "esq-self-test-XXXXXX");

	catch_signals();
	if (!mkdtemp(dir)) {
		err_sys(err, errno, "cannot make a folder in %s", parent);
		return err_hint(err, "set TMPDIR to a directory of your own");
	}
	trial->dir = take_ptr(&dir);

	AUTO(free) char *work = path_join(trial->dir, "work");

	return choose_variables(trial, store, accel, err) && make_dirs(work, err) &&
	       (chdir(work) == 0 || err_sys(err, errno, "cannot enter %s", work));
}

/* The child is left for child_wait. */
static bool ends_by(pid_t pid, int64_t deadline, bool heed_signal)
{
	for (;; poll(NULL, 0, LOOK_EVERY_MS)) {
		siginfo_t end = { 0 };

		if (waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid)
			return true;
		if (!ms_until(deadline) || (heed_signal && caught))
			return false;
	}
}

static void read_back(int file, struct buf *into)
{
	off_t size = lseek(file, 0, SEEK_END);
	size_t wanted = MIN((size_t)MAX(size, 0), MAX_OUTPUT);

	buf_truncate(into, 0);

	ssize_t count = pread(file, buf_reserve(into, wanted), wanted, 0);

	buf_commit(into, (size_t)MAX(count, 0));
}

static void keep_warnings(struct trial *trial)
{
	static const char tag[] = "esq: warning: ";

	for (const char *at = buf_str(&trial->log); (at = strstr(at, tag));) {
		at += strlen(tag);
		strlist_add_owned(&trial->warnings, xstrndup(at, strcspn(at, "\n")));
	}
}

static bool run(struct trial *trial, const char *const *words, int wanted, bool heed_signal,
		struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	AUTO(close) int in = os_unnamed_file(trial->dir);
	AUTO(close) int out = os_unnamed_file(trial->dir);
	AUTO(close) int log = os_unnamed_file(trial->dir);

	if (in < 0 || out < 0 || log < 0 || !pwrite_all(in, trial->input.data, trial->input.len, 0))
		return err_sys(err, errno, "cannot write in %s", trial->dir);
	buf_release(&trial->input);
	strlist_add(&argv, "esq");
	strlist_add_all(&argv, words);

	/* In a session of its own, the removal is safe from a second Ctrl-C. */
	const struct child_spec spec = {
		.program = os_self_exec_path(),
		.argv = strlist_vector(&argv),
		.env = strlist_vector(&trial->env),
		.fds = (const int[]){ in, out, log },
		.fd_count = 3,
		.new_session = true,
	};
	pid_t pid = child_start(&spec, err);

	if (pid < 0)
		return false;

	bool ended = ends_by(pid, now_ms() + trial->limit_ms, heed_signal);

	if (!ended && kill(pid, SIGTERM) == 0 && !ends_by(pid, now_ms() + GRACE_MS, false))
		kill(pid, SIGKILL);

	int status = child_wait(pid);

	read_back(out, &trial->out);
	read_back(log, &trial->log);
	keep_warnings(trial);
	if (heed_signal && caught)
		return err_set(err, ERR_INTERRUPTED, "interrupted");
	if (!ended)
		err_set(err, ERR_TIMEOUT, "`esq %s` did not end within %d s", words[0],
			(int)(trial->limit_ms / 1000));
	else if (status != wanted)
		err_set(err, ERR_FAILED, "`esq %s` exited with %d", words[0], status);
	else
		return true;
	return err_detail(err, buf_str(&trial->log), trial->log.len);
}

bool trial_run(struct trial *trial, const char *const *words, int status, struct err *err)
{
	return run(trial, words, status, true, err);
}

static bool remove_sandboxes(struct trial *trial, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(free) char *dir = path_join(trial->dir, "esq/sandboxes");

	if (!list_dir(dir, &names, err))
		return false;
	strlist_add_all(&words, STRINGS("rm", "--force", "--discard"));

	size_t options = words.count;

	for (size_t i = 0; i < names.count; i++)
		if (*names.items[i] != '.')
			strlist_add(&words, names.items[i]);
	trial->limit_ms = REMOVAL_MS;
	return words.count == options || run(trial, strlist_vector(&words), 0, false, err);
}

bool trial_close(struct trial *trial, struct err *err)
{
	/* A sandbox that still runs could not be found without its folder. */
	bool removed =
		!trial->dir || (remove_sandboxes(trial, err) && remove_tree(trial->dir, err));

	if (!removed)
		err_hint(err, "see what is left with: XDG_STATE_HOME=%s esq ls --all", trial->dir);
	free(trial->dir);
	strlist_release(&trial->env);
	strlist_release(&trial->warnings);
	buf_release(&trial->input);
	buf_release(&trial->out);
	buf_release(&trial->log);
	return removed;
}
