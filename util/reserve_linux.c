#include "util/reserve.h"

#include <fcntl.h>

void reserve_room(int fd, off_t bytes)
{
	(void)fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, bytes);
}
