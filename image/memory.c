#include "image/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "util/bytes.h"
#include "util/files.h"
#include "util/os.h"

#define PAGES_PREFIX "pages-"

/* A page file: this header, the pages' numbers, zeros up to a page boundary, then the pages. */
#define MAGIC "ESQPAGES"
#define VERSION 1
enum {
	AT_VERSION = 8,
	AT_COUNT = 12,
	HEADER_SIZE = 16
};

#define SLOT_BITS 26

/* The disk then works while we copy, and the sync at the end has little left to do. */
#define WRITEBACK_PAGES (16 * MIB / MEMORY_PAGE)

static off_t data_offset(size_t count)
{
	return (off_t)((HEADER_SIZE + 4 * count + MEMORY_PAGE - 1) / MEMORY_PAGE * MEMORY_PAGE);
}

static bool has_size(int fd, uint64_t size)
{
	struct stat st;

	return fstat(fd, &st) == 0 && (uint64_t)st.st_size == size;
}

static bool index_file(struct memory *memory, size_t index)
{
	int fd = memory->files.fds[index];
	char header[HEADER_SIZE];

	if (read_full(fd, header, sizeof(header)) != sizeof(header) ||
	    memcmp(header, MAGIC, AT_VERSION) != 0 || load_be32(header + AT_VERSION) != VERSION)
		return false;

	size_t count = load_be32(header + AT_COUNT);

	if (count > memory->pages ||
	    !has_size(fd, (uint64_t)data_offset(count) + count * MEMORY_PAGE))
		return false;

	AUTO(free) uint32_t *numbers = xcalloc(count + 1, sizeof(*numbers));

	if (read_full(fd, numbers, 4 * count) != (ssize_t)(4 * count))
		return false;
	for (size_t slot = 0; slot < count; slot++) {
		size_t page = load_be32(&numbers[slot]);

		if (page >= memory->pages)
			return false;
		memory->pages_in_files += !memory->places[page];
		memory->places[page] = (uint32_t)((index + 1) << SLOT_BITS | slot);
	}
	memory->file_pages[index] = count;
	return true;
}

static bool open_files(struct memory *memory, const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, MEMORY_FILE);

	memory->base = open(path, O_RDONLY | O_CLOEXEC);
	if (memory->base < 0)
		return err_sys(err, errno, "cannot open %s", path);
	if (!list_dir_paths(dir, PAGES_PREFIX, &memory->paths, err))
		return false;
	if (!has_size(memory->base, memory->pages * MEMORY_PAGE) ||
	    memory->paths.count > MEMORY_MAX_PAGE_FILES)
		return err_set(err, ERR_INVALID, "%s is damaged", path);
	if (!fdlist_open(&memory->files, strlist_vector(&memory->paths), err))
		return false;
	for (size_t i = 0; i < memory->files.count; i++)
		if (!index_file(memory, i))
			return err_set(err, ERR_INVALID, "%s is damaged", memory->paths.items[i]);
	return true;
}

struct memory *memory_open(const char *dir, size_t pages, struct err *err)
{
	AUTO(memory_close) struct memory *memory = xmalloc(sizeof(*memory));

	*memory = (struct memory){ -1, pages, .places = xcalloc(pages, sizeof(*memory->places)) };
	return open_files(memory, dir, err) ? take_ptr(&memory) : NULL;
}

void memory_close(struct memory *memory)
{
	if (!memory)
		return;
	close_fd(&memory->base);
	strlist_release(&memory->paths);
	fdlist_close(&memory->files);
	free(memory->places);
	free(memory);
}

static bool list_files(const char *dir, struct strlist *paths, struct err *err)
{
	strlist_add_owned(paths, path_join(dir, MEMORY_FILE));
	return list_dir_paths(dir, PAGES_PREFIX, paths, err);
}

bool memory_share(const char *from, const char *to, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (!list_files(from, &paths, err))
		return false;
	for (size_t i = 0; i < paths.count; i++) {
		AUTO(free) char *path = path_join(to, path_name(paths.items[i]));

		if (link(paths.items[i], path) < 0) {
			err_sys(err, errno, "cannot link %s", paths.items[i]);
			memory_unlink(to, &(struct err){ 0 });
			return false;
		}
	}
	return true;
}

bool memory_unlink(const char *dir, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	bool removed = list_files(dir, &paths, err);

	for (size_t i = 0; removed && i < paths.count; i++)
		removed = remove_tree(paths.items[i], err);
	return removed;
}

unsigned memory_file_of(const struct memory *memory, size_t page)
{
	return memory->places[page] >> SLOT_BITS;
}

/* Reads the pages that lie side by side in one file, and returns their number; 0 on failure. */
static size_t read_adjacent(const struct memory *memory, size_t page, size_t most, char *out)
{
	uint32_t place = memory->places[page];
	unsigned file = memory_file_of(memory, page);
	size_t slot = file ? place & ((1U << SLOT_BITS) - 1) : page;
	off_t start = file ? data_offset(memory->file_pages[file - 1]) : 0;
	size_t count = 1;

	while (count < most && memory->places[page + count] == (file ? place + count : 0))
		count++;
	errno = EIO;

	ssize_t got = pread(file ? memory->files.fds[file - 1] : memory->base, out,
			    count * MEMORY_PAGE, start + (off_t)(slot * MEMORY_PAGE));

	return got == (ssize_t)(count * MEMORY_PAGE) ? count : 0;
}

bool memory_read(const struct memory *memory, size_t page, size_t count, char *out, struct err *err)
{
	for (size_t done = 0, got; done < count; done += got) {
		got = read_adjacent(memory, page + done, count - done, out + done * MEMORY_PAGE);
		if (!got)
			return err_sys(err, errno, "cannot read a snapshot's memory");
	}
	return true;
}

void memory_mark_data(int file, size_t pages, bool *marks)
{
	for (off_t data = 0, hole; next_data(file, (off_t)(pages * MEMORY_PAGE), &data, &hole);
	     data = hole)
		for (size_t page = (size_t)data / MEMORY_PAGE; page * MEMORY_PAGE < (size_t)hole;
		     page++)
			marks[page] = true;
}

size_t memory_next_run(const bool *marks, size_t pages, size_t *page)
{
	const bool *first = memchr(marks + *page, true, pages - *page);
	size_t count = 0;

	if (!first)
		return 0;
	*page = (size_t)(first - marks);
	while (count < MEMORY_CHUNK_PAGES && *page + count < pages && first[count])
		count++;
	return count;
}

/* The pages go one after another from start; if that is -1, to their own offsets. */
static bool write_selection(int fd, const char *path, off_t start,
			    const struct memory_selection *selection, struct err *err)
{
	AUTO(free) char *chunk = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	size_t page = 0, written = 0;

	for (size_t count; (count = memory_next_run(selection->marks, selection->pages, &page));) {
		off_t offset = start < 0 ? (off_t)(page * MEMORY_PAGE)
					 : start + (off_t)(written * MEMORY_PAGE);

		if (!selection->read(selection->context, page, count, chunk, err))
			return false;
		if (!pwrite_sparse(fd, chunk, count * MEMORY_PAGE, offset))
			return err_sys(err, errno, "cannot write %s", path);
		if (written / WRITEBACK_PAGES != (written + count) / WRITEBACK_PAGES)
			os_start_writeback(fd);
		page += count;
		written += count;
	}
	return true;
}

bool memory_write_base(const char *dir, const struct memory_selection *selection, struct err *err)
{
	AUTO(free) char *path = path_join(dir, MEMORY_FILE);
	AUTO(close) int fd = create_file(path, err);

	if (fd < 0)
		return false;
	if (ftruncate(fd, (off_t)(selection->pages * MEMORY_PAGE)) < 0)
		return err_sys(err, errno, "cannot write %s", path);
	return write_selection(fd, path, -1, selection, err);
}

bool memory_amend_base(const char *dir, const struct memory_selection *selection, struct err *err)
{
	AUTO(free) char *path = path_join(dir, MEMORY_FILE);
	AUTO(free) char *chunk = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	AUTO(close) int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, errno, "cannot open %s", path);
	for (size_t page = 0, count;
	     (count = memory_next_run(selection->marks, selection->pages, &page)); page += count) {
		if (!selection->read(selection->context, page, count, chunk, err))
			return false;
		if (!pwrite_all(fd, chunk, count * MEMORY_PAGE, (off_t)(page * MEMORY_PAGE)))
			return err_sys(err, errno, "cannot write %s", path);
	}
	return true;
}

bool memory_write_pages(const char *dir, size_t index, const struct memory_selection *selection,
			struct err *err)
{
	AUTO(free) char *path = xasprintf("%s/" PAGES_PREFIX "%02zu", dir, index);
	AUTO(close) int fd = create_file(path, err);
	AUTO(buf_release) struct buf head = { 0 };

	if (fd < 0)
		return false;
	buf_add(&head, (char[HEADER_SIZE]){ MAGIC }, HEADER_SIZE);
	for (size_t page = 0; page < selection->pages; page++) {
		if (selection->marks[page]) {
			store_be32(buf_reserve(&head, 4), (uint32_t)page);
			buf_commit(&head, 4);
		}
	}

	size_t count = (head.len - HEADER_SIZE) / 4;

	store_be32(head.data + AT_VERSION, VERSION);
	store_be32(head.data + AT_COUNT, (uint32_t)count);
	if (!write_all(fd, head.data, head.len) ||
	    ftruncate(fd, data_offset(count) + (off_t)(count * MEMORY_PAGE)) < 0)
		return err_sys(err, errno, "cannot write %s", path);
	return write_selection(fd, path, data_offset(count), selection, err);
}
