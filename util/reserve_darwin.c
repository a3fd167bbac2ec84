#include "util/reserve.h"

#include <fcntl.h>

void reserve_room(int fd, off_t bytes)
{
	(void)fcntl(fd, F_PREALLOCATE, &(fstore_t){ F_ALLOCATEALL, F_PEOFPOSMODE, 0, bytes });
}
