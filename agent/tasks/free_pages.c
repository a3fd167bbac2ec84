#include "agent/tasks/free_pages.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "agent/small_files.h"
#include "mux/protocol.h"

/* KPF_BUDDY. A page with any further flag is not taken for free. */
#define ONLY_FREE (UINT64_C(1) << 10)

#define PAGE (4 * KIB)

#define CPU_LISTS_DIVISOR "/proc/sys/vm/percpu_pagelist_high_fraction"
#define LOWEST_LIMIT "1000000\n"
#define MOST_DRAININGS 12

/*
 * Each CPU keeps tens of MiB of free pages to itself, and those do not show as free. With the limit
 * at its lowest, each refresh of the statistics hands back an eighth of them.
 */
static void drain_cpu_lists(void)
{
	struct sysinfo before = { 0 }, after;
	char divisor[16];

	if (!read_start(CPU_LISTS_DIVISOR, divisor, sizeof(divisor)))
		return;
	set_kernel_value(CPU_LISTS_DIVISOR, LOWEST_LIMIT);
	for (int i = 0; i < MOST_DRAININGS; i++, before = after) {
		for (int j = 0; j < 4; j++)
			set_kernel_value("/proc/sys/vm/stat_refresh", "1");
		if (sysinfo(&after) < 0 || after.freeram <= before.freeram)
			break;
	}

	/* Another such task may be running, or have been killed here. 0 is the kernel's default. */
	set_kernel_value(CPU_LISTS_DIVISOR, strcmp(divisor, LOWEST_LIMIT) == 0 ? "0" : divisor);
}

static uint64_t read_group(int table, uint64_t first)
{
	uint64_t flags[FREE_PAGES_GROUP], bits = 0;

	if (pread(table, flags, sizeof(flags), (off_t)(first * sizeof(*flags))) != sizeof(flags))
		return 0;
	for (int i = 0; i < FREE_PAGES_GROUP; i++)
		bits |= (uint64_t)(flags[i] == ONLY_FREE) << i;
	return bits;
}

int free_pages_task(int argc, char **argv)
{
	AUTO(close) int table = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC);
	char line[64];

	(void)argc;
	(void)argv;
	if (table < 0 || sysconf(_SC_PAGESIZE) != PAGE) {
		fputs("this kernel does not list its free pages\n", stderr);
		return 1;
	}
	drain_cpu_lists();
	while (fgets(line, sizeof(line), stdin)) {
		char *rest;
		uint64_t frame = strtoull(line, &rest, 10), end = frame + strtoull(rest, NULL, 10);

		for (; frame < end; frame += FREE_PAGES_GROUP) {
			uint64_t bits = read_group(table, frame);

			/* The kernel takes no lock, and can err while it hands out a neighbour. */
			if (bits)
				bits &= read_group(table, frame);
			fwrite(&bits, sizeof(bits), 1, stdout);
		}
	}
	return fflush(stdout) != 0;
}
