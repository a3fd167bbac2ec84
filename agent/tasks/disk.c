#include "agent/tasks/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "agent/cow/incomplete.h"
#include "agent/init/handover.h"
#include "agent/trust/folders.h"
#include "util/clock.h"
#include "util/mem.h"

#define GRACE_MS 2000

static int fail(const char *what)
{
	perror(what);
	return 1;
}

int sync_task(int argc, char **argv)
{
	(void)argc;
	(void)argv;
	folders_write_back_if_changed();
	return incomplete_sync() ? 0 : fail("cannot sync the disk");
}

/* Whether there were any. Kernel threads and zombies have no program, and PID 1 does not count. */
static bool signal_other_programs(int signal)
{
	AUTO(close) int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fdopendir(dup(proc));
	struct stat self;
	bool found = false;

	if (!dir || fstatat(proc, "self/exe", &self, 0) < 0)
		return false;
	for (const struct dirent *entry; (signal || !found) && (entry = readdir(dir));) {
		AUTO(free) char *path = xasprintf("%s/exe", entry->d_name);
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct stat program;

		if (pid > 1 && fstatat(proc, path, &program, 0) == 0 &&
		    (program.st_dev != self.st_dev || program.st_ino != self.st_ino))
			found |= kill(pid, signal) == 0;
	}
	closedir(dir);
	return found;
}

static void end_programs(int signal)
{
	int64_t deadline = now_ms() + GRACE_MS;

	if (!signal_other_programs(0))
		return;

	/* No fork can outrun kill(-1), but it spares the agent only as PID 1. */
	if (handover_done())
		signal_other_programs(signal);
	else
		kill(-1, signal);
	while (signal_other_programs(0) && ms_until(deadline))
		usleep(5000);
}

/*
 * Trims the ranges on stdin. Trimming the whole disk would have the host note zeros for all of it.
 * Only what is committed as free can be trimmed, and it just saves space, so it may fail.
 */
static void trim(int root)
{
	char line[64];

	syncfs(root);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 10) * MIB;
		struct fstrim_range range = { start, strtoull(rest, NULL, 10) * MIB };

		ioctl(root, FITRIM, &range);
	}
}

void disk_trim_all(void)
{
	AUTO(close) int root = open("/", O_RDONLY | O_CLOEXEC);
	struct fstrim_range range = { .len = UINT64_MAX };

	ioctl(root, FITRIM, &range);
}

static int write_back_certificates(void)
{
	return folders_write_back()
		       ? 0
		       : fail("cannot write the changes in " SYSTEM_STORE " to the disk");
}

int trim_task(int argc, char **argv)
{
	AUTO(close) int root = open("/", O_RDONLY | O_CLOEXEC);
	int status = write_back_certificates();

	trim(root);
	return sync_task(argc, argv) || status;
}

int shutdown_task(int argc, char **argv)
{
	AUTO(close) int root = open("/", O_RDONLY | O_CLOEXEC);

	(void)argc;
	(void)argv;
	end_programs(SIGTERM);
	end_programs(SIGKILL);

	int status = write_back_certificates();

	trim(root);
	incomplete_sync();

	/* Freezing empties the journal and marks the file system clean, whatever is open. */
	return ioctl(root, FIFREEZE, 0) < 0 ? fail("cannot freeze the disk") : status;
}
