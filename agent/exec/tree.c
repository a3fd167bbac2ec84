#include "agent/exec/tree.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "agent/small_files.h"

/* Passes in which a child may turn out to belong, since its pid can be below its parent's. */
#define ADOPTION_PASSES 4

uint64_t tree_new_mark(void)
{
	/* To a program that looks, as good as no limit. */
	static uint64_t last = UINT64_C(1) << 40;

	return ++last;
}

static bool has_mark(pid_t pid, struct tree tree)
{
	struct rlimit limit;

	return pid > 1 && prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0 &&
	       limit.rlim_cur == tree.mark;
}

/* Not from `stat`, which waits for a process that is stuck in an exec. */
static pid_t parent_of(pid_t pid)
{
	static const char key[] = "\nPPid:";
	char path[32], status[256];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	read_start(path, status, sizeof(status));

	const char *line = strstr(status, key);

	return line ? (pid_t)strtol(line + strlen(key), NULL, 10) : 0;
}

/* A program such as sudo resets its child's limits. */
static bool adopt(pid_t pid, struct tree tree)
{
	return !has_mark(pid, tree) &&
	       (getsid(pid) == tree.session || has_mark(parent_of(pid), tree)) &&
	       prlimit(pid, RLIMIT_LOCKS, &(struct rlimit){ tree.mark, RLIM_INFINITY }, NULL) == 0;
}

/* Whether the test held for any process. Those that it held for get the signal, unless that is 0.
 */
static bool sweep(struct tree tree, bool (*test)(pid_t pid, struct tree tree), int signal)
{
	DIR *processes = tree.mark ? opendir("/proc") : NULL;
	bool any = false;

	if (!processes)
		return false;
	for (const struct dirent *entry; (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 1 && test(pid, tree)) {
			any = true;
			kill(pid, signal);
		}
	}
	closedir(processes);
	return any;
}

void tree_signal(struct tree tree, int signal)
{
	for (int pass = 0; pass < ADOPTION_PASSES && sweep(tree, adopt, 0); pass++)
		continue;
	sweep(tree, has_mark, signal);
}

bool tree_is_alive(struct tree tree)
{
	return sweep(tree, has_mark, 0);
}
