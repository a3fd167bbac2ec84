#include "agent/fuse/watchers.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "agent/cow/layers.h"

#define DESCRIPTORS_MAX 300

/* The kernel gives out the numbers below this only once. */
#define FIRST_REUSED_PID 300

/* Most processes are kernel threads, which have no program. */
static bool may_be_program(long pid)
{
	static _Thread_local bool is_of_kernel[FIRST_REUSED_PID];
	AUTO(free) char *exe = NULL;

	if (pid <= 0 || pid == getpid() || (pid < FIRST_REUSED_PID && is_of_kernel[pid]))
		return false;
	exe = xasprintf("/proc/%ld/exe", pid);
	if (readlink(exe, &(char){ 0 }, 1) > 0)
		return true;
	if (pid < FIRST_REUSED_PID)
		is_of_kernel[pid] = true;
	return false;
}

static bool is_watcher(int process, const char *link, dev_t device)
{
	char kind[32] = "";

	if (readlinkat(process, link, kind, sizeof(kind) - 1) < 0 ||
	    strcmp(kind, "anon_inode:inotify") != 0)
		return strcmp(kind, "anon_inode:[fanotify]") == 0;

	AUTO(free) char *name = xasprintf("fdinfo%s", strchr(link, '/'));
	AUTO(free) char *mark = xasprintf(" sdev:%x ", minor(device));
	AUTO(close) int fd = openat(process, name, O_RDONLY | O_CLOEXEC);
	AUTO(buf_release) struct buf watches = { 0 };

	read_to_end(fd, &watches);
	return strstr(buf_str(&watches), mark);
}

static bool search(dev_t device)
{
	AUTO(close) int proc = open_dir_in(AT_FDCWD, "/proc");
	AUTO(strlist_release) struct strlist pids = { 0 };
	size_t count = 0;

	list_in(proc, "", &pids);
	for (size_t i = 0; i < pids.count; i++) {
		if (!may_be_program(strtol(pids.items[i], NULL, 10)))
			continue;

		AUTO(close) int process = open_dir_in(proc, pids.items[i]);
		AUTO(strlist_release) struct strlist links = { 0 };

		list_in(process, "fd", &links);
		for (size_t j = 0; j < links.count; j++)
			if (++count > DESCRIPTORS_MAX ||
			    is_watcher(process, links.items[j], device))
				return true;
	}
	return false;
}

bool watchers_exist(struct watchers *watchers, dev_t device)
{
	time_t now = time(NULL);

	if (watchers->seen_at != now && search(device))
		watchers->seen_at = now;
	return watchers->seen_at == now;
}
