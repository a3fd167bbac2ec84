#include "util/reserve.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The length is added to what the file has, and by default a close gives it back. */
void reserve_room(int fd, off_t bytes)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || st.st_blocks * S_BLKSIZE >= bytes)
		return;

	fstore_t more = {
		.fst_flags = F_ALLOCATEALL | F_ALLOCATEPERSIST,
		.fst_posmode = F_PEOFPOSMODE,
		.fst_length = bytes - st.st_blocks * S_BLKSIZE,
	};

	(void)fcntl(fd, F_PREALLOCATE, &more);
}
