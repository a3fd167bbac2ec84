#include "agent/desktop/devices.h"

#include <stdio.h>
#include <string.h>

#include "agent/small_files.h"
#include "util/mem.h"

#define MAX_EVENT_DEVICES 32

char *input_device_path(const char *name)
{
	for (int number = 0; number < MAX_EVENT_DEVICES; number++) {
		AUTO(free) char *path = xasprintf("/sys/class/input/event%d/device/name", number);
		char found[64];

		if (read_start(path, found, sizeof(found)) && !strncmp(found, name, strlen(name)))
			return xasprintf("/dev/input/event%d", number);
	}
	fprintf(stderr, "the guest has no %s: its kernel needs virtio_input and evdev\n", name);
	return NULL;
}
