#include "agent/fatal.h"

#include <stdio.h>
#include <string.h>
#include <sys/reboot.h>
#include <termios.h>

void fatal(const char *format, ...)
{
	const char *cause = strerror(errno);
	va_list args;

	va_start(args, format);
	fprintf(stderr, "esq agent: %s: %s\n", xvasprintf(format, args), cause);
	va_end(args);
	tcdrain(STDERR_FILENO);

	/* QEMU exits on a reboot. Returning would bury the message under a panic. */
	reboot(RB_AUTOBOOT);
	_exit(1);
}
