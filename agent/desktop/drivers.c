/* Does for the screen, the keyboard and the pointer what udev would. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "agent/desktop/devices.h"
#include "agent/desktop/tasks.h"
#include "agent/modules.h"
#include "util/mem.h"

#define UDEV_DATA "/run/udev/data"

/* X and libinput pass over a device that udev has not classified. A real udev's record stands. */
static bool classify(const char *name, const char *properties)
{
	AUTO(free) char *device = input_device_path(name);
	struct stat st;

	if (!device || stat(device, &st) < 0)
		return false;

	AUTO(free) char *path =
		xasprintf(UDEV_DATA "/c%u:%u", major(st.st_rdev), minor(st.st_rdev));

	mkdir("/run/udev", 0755);
	mkdir(UDEV_DATA, 0755);

	AUTO(close) int record = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	dprintf(record, "I:1\nE:ID_INPUT=1\n%s", properties);
	return true;
}

int raise_display_task(int argc, char **argv)
{
	if (argc != 2)
		return 1;
	module_load(argv[1]);
	module_load("virtio_input");
	module_load("evdev");
	if (access("/dev/dri", F_OK) < 0) {
		fprintf(stderr, "the image's kernel has no module %s for the screen\n", argv[1]);
		return 1;
	}
	return !(classify(KEYBOARD_NAME, "E:ID_INPUT_KEY=1\nE:ID_INPUT_KEYBOARD=1\n") &&
		 classify(POINTER_NAME, "E:ID_INPUT_MOUSE=1\n"));
}
