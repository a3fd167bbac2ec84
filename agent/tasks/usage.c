#include "agent/tasks/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "util/mem.h"

/* Of the times in /proc/stat: user, nice, system, idle, iowait, irq, softirq and steal. */
#define CPU_COLUMNS 8

static bool read_start(const char *path, char *text, size_t size)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : read(fd, text, size - 1);

	text[MAX(len, 0)] = '\0';
	return len > 0;
}

static unsigned long long bytes_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);

	return found ? strtoull(found + strlen(label), NULL, 10) * KIB : 0;
}

int usage_task(int argc, char **argv)
{
	char times[256], memory[1024];
	unsigned long long busy = 0, idle = 0, tick_ms = 1000 / (unsigned)sysconf(_SC_CLK_TCK);
	struct statvfs disk;

	(void)argc;
	(void)argv;
	if (!read_start("/proc/stat", times, sizeof(times)) ||
	    !read_start("/proc/meminfo", memory, sizeof(memory)) || statvfs("/", &disk) < 0) {
		perror("cannot measure the guest");
		return 1;
	}

	char *at = times + strcspn(times, " ");
	unsigned long long total = bytes_after(memory, "MemTotal:"), block = disk.f_frsize;

	for (int column = 0; column < CPU_COLUMNS; column++)
		*(column == 3 || column == 4 ? &idle : &busy) += strtoull(at, &at, 10) * tick_ms;
	printf("{\"cpuBusyMs\":%llu,\"cpuIdleMs\":%llu,\"memTotal\":%llu,\"memUsed\":%llu,"
	       "\"memCache\":%llu,\"diskTotal\":%llu,\"diskUsed\":%llu}\n",
	       busy, idle, total, total - bytes_after(memory, "MemAvailable:"),
	       bytes_after(memory, "\nCached:"), block * disk.f_blocks,
	       block * (disk.f_blocks - disk.f_bfree));
	return fflush(stdout) != 0;
}
