#include "agent/tasks/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "util/mem.h"

#define CHOICE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define TIMER "acpi_pm\n"

int steady_clock_task(int argc, char **argv)
{
	AUTO(close) int choice = open(CHOICE, O_RDWR | O_CLOEXEC);
	char now[sizeof(TIMER)] = "";

	(void)argc;
	(void)argv;

	/* The kernel also accepts the name of a timer that it lacks. */
	if (choice >= 0 && write(choice, TIMER, strlen(TIMER)) > 0 &&
	    pread(choice, now, strlen(TIMER), 0) > 0 && strcmp(now, TIMER) == 0)
		return 0;
	fputs("its kernel offers no ACPI timer\n", stderr);
	return 1;
}
