/* A page file that opens can be read in full. */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

#include "image/memory.h"
#include "tests/fuzz/scratch.h"

#define PAGES 8

static char *dir;

static void remove_dir(void)
{
	remove_tree(dir, &(struct err){ 0 });
}

static void put_file(const char *name, const uint8_t *data, size_t len, size_t pages)
{
	AUTO(free) char *path = path_join(dir, name);
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert(write_all(fd, data, len) && ftruncate(fd, (off_t)(pages * MEMORY_PAGE)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static char out[PAGES * MEMORY_PAGE];
	struct err err;

	if (!dir) {
		dir = scratch_template();
		assert(mkdtemp(dir) && atexit(remove_dir) == 0);
		put_file(MEMORY_FILE, NULL, 0, PAGES);
	}

	/* The last byte gives the file's length in pages. */
	put_file("pages-00", data, size, size ? data[size - 1] % 16 : 0);

	AUTO(memory_close) struct memory *memory = memory_open(dir, PAGES, &err);

	assert(!memory || memory_read(memory, 0, PAGES, out, &err));
	return 0;
}
