/* Room on the host's disk for what a file will hold later. */
#ifndef ESQ_UTIL_RESERVE_H
#define ESQ_UTIL_RESERVE_H

#include <sys/types.h>

/* Sets room aside for about the file's first bytes, where the system can. Its size stays. */
void reserve_room(int fd, off_t bytes);

#endif
