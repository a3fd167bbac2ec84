#include "agent/port.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "agent/fatal.h"

#define MAX_VIRTIO_DEVICES 16
#define MAX_TRIES 10000

/* The name holds the controller's place among all virtio devices, which differs by machine. */
static int try_open(unsigned number, int flags)
{
	for (unsigned device = 0; device < MAX_VIRTIO_DEVICES; device++) {
		char path[32];

		snprintf(path, sizeof(path), "/dev/vport%up%u", device, number);

		int fd = open(path, O_RDWR | O_CLOEXEC | flags);

		if (fd >= 0)
			return fd;
	}
	return -1;
}

int port_open(unsigned number, int flags)
{
	for (int tries = 0; tries < MAX_TRIES; tries++, usleep(2000)) {
		struct pollfd port = { .fd = try_open(number, flags), .events = POLLOUT };

		if (port.fd < 0)
			continue;

		/* Until the kernel hears that the host's end is open, reads return 0. */
		while (poll(&port, 1, 0) < 0 || (port.revents & POLLHUP))
			usleep(1000);
		return port.fd;
	}
	fatal("cannot find virtio-serial port %u", number);
}
