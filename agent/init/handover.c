#include "agent/init/handover.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "agent/fatal.h"
#include "agent/init/system.h"
#include "agent/small_files.h"
#include "util/strlist.h"

#define ENVIRONMENT "/run/esq/init-environment"
#define CGROUP "/sys/fs/cgroup/esq"
#define OOM_SCORE "/proc/self/oom_score_adj"

static int stop_signal; /* 0 while the agent is PID 1 */

static void read_environment(struct strlist *env)
{
	FILE *file = fopen(ENVIRONMENT, "re");
	AUTO(free) char *variable = NULL;
	size_t size = 0;

	strlist_add_all(env, STRINGS("HOME=/", "TERM=linux"));
	if (!file)
		fatal("cannot read " ENVIRONMENT);
	while (getdelim(&variable, &size, '\0', file) > 0)
		strlist_put_env(env, variable);
	fclose(file);
}

static _Noreturn void become_init(const char *path)
{
	struct strlist env = { 0 };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	while (sigwaitinfo(&signals, NULL) < 0)
		continue;
	read_environment(&env);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	execve(path, (char *const *)STRINGS(path), (char *const *)strlist_vector(&env));
	fatal("cannot run %s", path);
}

/*
 * Nothing can shield the agent from root's SIGKILL, and the host would wait for it for ever. So it
 * holds both ends of a pipe: when the first one closes, the kernel has the init end the VM.
 */
static void tie_lifeline(void)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		fatal("cannot make a pipe");
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (fcntl(ends[i], F_SETOWN, 1) < 0 || fcntl(ends[i], F_SETSIG, stop_signal) < 0 ||
		    fcntl(ends[i], F_SETFL, O_ASYNC) < 0)
			fatal("cannot tie the agent to the init");
}

static void step_aside(void)
{
	setsid();
	prctl(PR_SET_NAME, "esq-agent");

	/* systemd's shutdown spares a program whose name starts with @. Ours was /init. */
	memcpy(program_invocation_name, "@esq", sizeof("@esq"));

	/* systemd would take whatever it finds in the top group for a part of itself. */
	mkdir(CGROUP, 0755);
	set_kernel_value(CGROUP "/cgroup.procs", "0");
	set_kernel_value(OOM_SCORE, "-1000");
	tie_lifeline();
}

void handover_fork(void)
{
	struct init_system init = init_system_find();
	sigset_t all;

	/* PID 1 was deaf to signals by nature. Its child has to block them. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);

	pid_t pid = fork();

	if (pid < 0)
		fatal("cannot make room for the image's init");
	if (pid > 0)
		become_init(init.path);
	stop_signal = init.stop_signal;
	step_aside();
}

bool handover_done(void)
{
	return stop_signal != 0;
}

bool handover_ask_to_stop(void)
{
	return handover_done() && kill(1, stop_signal) == 0;
}

bool handover_release(char *const *variables)
{
	AUTO(buf_release) struct buf env = { 0 };

	for (; *variables; variables++)
		buf_add(&env, *variables, strlen(*variables) + 1);
	return replace_file(ENVIRONMENT, &env, 0600) && kill(1, SIGUSR1) == 0;
}

void handover_drop_protection(void)
{
	if (handover_done())
		set_kernel_value(OOM_SCORE, "0");
}
