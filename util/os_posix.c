#include "util/os_posix.h"

#include <fcntl.h>

#include "util/files.h"

int posix_unnamed_file(const char *dir)
{
	AUTO(free) char *path = path_join(dir, ".tmp-XXXXXX");
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	return fd;
}
