/* How a test steers a preloaded library. */
#ifndef ESQ_TESTS_PRELOAD_SHARED_FILE_H
#define ESQ_TESTS_PRELOAD_SHARED_FILE_H

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Maps the file that the variable names. NULL if there is none. */
static inline void *map_shared_file(const char *variable, size_t size)
{
	const char *path = getenv(variable);
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

	if (fd < 0)
		return NULL;

	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	close(fd);
	return memory;
}

#endif
