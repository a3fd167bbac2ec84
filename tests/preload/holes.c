/* Preloaded, this makes a hole of each run of zeros that is written to the end of a file. */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_zeros(const char *data, size_t len)
{
	return len && !*data && memcmp(data, data + 1, len - 1) == 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
ssize_t write(int fd, const void *data, size_t len)
{
	struct stat st;

	if (!is_zeros(data, len) || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
	    lseek(fd, 0, SEEK_CUR) != st.st_size)
		return ((__typeof__(write) *)dlsym(RTLD_NEXT, "write"))(fd, data, len);
	return ftruncate(fd, lseek(fd, (off_t)len, SEEK_CUR)) < 0 ? -1 : (ssize_t)len;
}
