#include "util/files.h"

#include <string.h>
#include <sys/stat.h>

#include "util/os.h"

#define PAGE (4 * KIB)
/* Small enough to stay in the CPU's cache between the read, the scan and the write. */
#define CHUNK (256 * KIB)

bool is_all_zero(const char *bytes, size_t len)
{
	return !bytes[0] && memcmp(bytes, bytes + 1, len - 1) == 0;
}

bool pwrite_sparse(int fd, const char *data, size_t len, off_t offset)
{
	size_t run = 0;

	for (size_t at = 0; at < len; at += PAGE) {
		if (!is_all_zero(data + at, MIN(PAGE, len - at)))
			continue;
		if (!pwrite_all(fd, data + run, at - run, offset + (off_t)run))
			return false;
		run = MIN(at + PAGE, len);
	}
	return pwrite_all(fd, data + run, len - run, offset + (off_t)run);
}

static bool copy_range(int from, int to, off_t at, off_t end, char *chunk)
{
	while (at < end) {
		ssize_t got = pread(from, chunk, MIN(CHUNK, (size_t)(end - at)), at);

		if (got < 0 && errno == EINTR)
			continue;
		if (got == 0)
			errno = EIO;
		if (got <= 0 || !pwrite_sparse(to, chunk, (size_t)got, at))
			return false;
		at += got;
	}
	return true;
}

bool next_data(int fd, off_t end, off_t *data, off_t *hole)
{
	off_t found = os_find_data(fd, *data);

	if (found < 0 && errno == ENXIO)
		return false;
	*hole = found < 0 ? -1 : os_find_hole(fd, found);

	/* Where the file system cannot find holes, all the rest may be data. */
	if (*hole > found)
		*data = found;
	if (*hole <= found || *hole > end)
		*hole = end;
	return *data < end;
}

bool copy_sparse(int from, int to, uint64_t size, struct err *err)
{
	AUTO(free) char *chunk = xmalloc(CHUNK);
	off_t end = (off_t)size;
	struct stat st;

	if (fstat(from, &st) < 0 || ftruncate(to, end) < 0)
		return err_sys(err, errno, "cannot copy a file");
	if (st.st_size < end)
		return err_set(err, ERR_INVALID, "cannot copy a file: it is shorter than expected");
	for (off_t data = 0, hole; next_data(from, end, &data, &hole); data = hole)
		if (!copy_range(from, to, data, hole, chunk))
			return err_sys(err, errno, "cannot copy a file");
	return true;
}
