#include "util/os.h"

const short os_poll_hangup = POLLRDHUP;
const bool os_send_heeds_dontwait = true;

int os_poll(struct pollfd *fds, size_t count, int timeout_ms)
{
	return poll(fds, count, timeout_ms);
}

off_t os_find_data(int fd, off_t from)
{
	return lseek(fd, from, SEEK_DATA);
}

off_t os_find_hole(int fd, off_t from)
{
	return lseek(fd, from, SEEK_HOLE);
}
