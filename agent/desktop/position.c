/* The kernel keeps a tablet's last position, so it is right after a revert and in a fork too. */
#include <fcntl.h>
#include <linux/input.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "agent/desktop/devices.h"
#include "agent/desktop/tasks.h"
#include "mux/input.h"
#include "util/mem.h"

/* musl's ioctl takes an int, which these requests overflow. */
static bool read_axis(int fd, unsigned axis, int32_t *value)
{
	struct input_absinfo info = { 0 };
	bool known = syscall(SYS_ioctl, fd, (unsigned long)EVIOCGABS(axis), &info) == 0;

	*value = info.value;
	return known;
}

int pointer_position_task(int argc, char **argv)
{
	AUTO(free) char *path = input_device_path(POINTER_NAME);
	AUTO(close) int fd = path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
	struct tablet_position at;

	(void)argc;
	(void)argv;
	if (fd >= 0 && read_axis(fd, ABS_X, &at.x) && read_axis(fd, ABS_Y, &at.y))
		return fwrite(&at, sizeof(at), 1, stdout) != 1;
	if (path)
		perror(path);
	return 1;
}
