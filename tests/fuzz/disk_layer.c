/* A foreign save's layer is read safely, whatever its tables say. */
#include "tests/fuzz/fuzz.h"

#include "image/fs_uuid.h"
#include "image/qcow2.h"
#include "util/files.h"
#include "util/os.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool marks[QCOW2_MAX_BYTES / MIB];
	AUTO(close) int fd = os_memory_file();
	AUTO(free) char *path = xasprintf("/dev/fd/%d", fd);
	struct fs_uuid uuid;
	struct err err;
	uint64_t bytes;

	assert(write_all(fd, data, size));
	assert(!qcow2_inspect(fd, &bytes, &err) || bytes <= QCOW2_MAX_BYTES);
	fs_uuid_read(path, &uuid);
	qcow2_mark_data(fd, marks);
	return 0;
}
