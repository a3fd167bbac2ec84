#include "vm/qemu/guest_memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "util/files.h"

#define MAX_MAPS_BYTES (16 * MIB)

/* Bits of an entry in /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

#define PAGEMAP_BATCH 8192

static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static bool is_mapping_of(const char *line, ino_t inode, size_t bytes, uintptr_t *address)
{
	char *rest;

	*address = strtoull(line, &rest, 16);
	if (strtoull(rest + 1, &rest, 16) - *address != bytes)
		return false;
	for (int field = 0; field < 3 && rest; field++)
		rest = strchr(rest + 1, ' ');
	return rest && strtoull(rest, NULL, 10) == inode;
}

bool guest_memory_find(struct guest_memory *memory, pid_t qemu, int file, size_t pages,
		       struct err *err)
{
	AUTO(free) char *path = xasprintf("/proc/%d/maps", (int)qemu);
	AUTO(buf_release) struct buf maps = { 0 };
	char probe[MEMORY_PAGE];
	char *cursor;
	struct stat st;

	*memory = (struct guest_memory){ .pid = qemu, .pages = pages };
	if (fstat(file, &st) < 0)
		return err_sys(err, errno, "cannot look at the guest's memory file");
	if (!read_file(path, MAX_MAPS_BYTES, &maps, err))
		return false;
	for (char *line = maps.len ? strtok_r(maps.data, "\n", &cursor) : NULL; line;
	     line = strtok_r(NULL, "\n", &cursor))
		if (is_mapping_of(line, st.st_ino, pages * MEMORY_PAGE, &memory->address))
			return guest_memory_read(memory, 0, 1, probe, err);
	return err_set(err, ERR_FAILED, "cannot find the guest's memory in process %d", (int)qemu);
}

bool guest_memory_mark_written(const struct guest_memory *memory, bool *marks, struct err *err)
{
	AUTO(free) char *path = xasprintf("/proc/%d/pagemap", (int)memory->pid);
	AUTO(close) int pagemap = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(free) uint64_t *entries = xcalloc(PAGEMAP_BATCH, sizeof(*entries));
	size_t host_page = (size_t)sysconf(_SC_PAGESIZE);
	size_t span = host_page / MEMORY_PAGE, total = memory->pages / span;

	for (size_t first = 0; first < total; first += PAGEMAP_BATCH) {
		size_t count = MIN(PAGEMAP_BATCH, total - first), len = count * sizeof(*entries);
		off_t offset = (off_t)((memory->address / host_page + first) * sizeof(*entries));

		if (pagemap < 0 || pread(pagemap, entries, len, offset) != (ssize_t)len)
			return err_sys(err, errno, "cannot read %s", path);
		for (size_t i = 0; i < count; i++)
			if ((entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) &&
			    !(entries[i] & PAGE_OF_FILE))
				memset(marks + (first + i) * span, true, span);
	}
	return true;
}

static struct iovec place_in_qemu(const struct guest_memory *memory, size_t page, size_t count)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
	return (struct iovec){ (void *)(memory->address + page * MEMORY_PAGE),
			       count * MEMORY_PAGE };
}

bool guest_memory_read(void *context, size_t page, size_t count, char *out, struct err *err)
{
	const struct guest_memory *memory = context;
	const struct iovec theirs = place_in_qemu(memory, page, count);
	const struct iovec ours = { out, theirs.iov_len };

	errno = EFAULT;
	return process_vm_readv(memory->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)ours.iov_len ||
	       err_sys(err, errno, "cannot read the guest's memory");
}

bool guest_memory_write(const struct guest_memory *memory, size_t page, size_t count,
			const char *data, struct err *err)
{
	const struct iovec theirs = place_in_qemu(memory, page, count);
	const struct iovec ours = { (void *)data, theirs.iov_len };

	errno = EFAULT;
	return process_vm_writev(memory->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)ours.iov_len ||
	       err_sys(err, errno, "cannot write the guest's memory");
}

void guest_memory_hold_copies(void)
{
	pthread_mutex_lock(&copying);
}

void guest_memory_allow_copies(void)
{
	pthread_mutex_unlock(&copying);
}

bool guest_memory_copy(const struct guest_memory *memory, enum guest_copy way, const size_t *pages,
		       size_t at, void *data, size_t len)
{
	const struct iovec ours = { data, len };
	struct iovec theirs[2 * MIB / MEMORY_PAGE + 1];
	size_t count = 0;

	for (size_t end = at + len; at < end && count < ARRAY_SIZE(theirs); count++) {
		char *page = place_in_qemu(memory, pages[at / MEMORY_PAGE], 1).iov_base;
		size_t offset = at % MEMORY_PAGE;

		theirs[count] =
			(struct iovec){ page + offset, MIN(MEMORY_PAGE - offset, end - at) };
		at += theirs[count].iov_len;
	}
	guest_memory_hold_copies();
	ssize_t copied = (way == COPY_TO_GUEST ? process_vm_writev : process_vm_readv)(
		memory->pid, &ours, 1, theirs, count, 0);
	guest_memory_allow_copies();
	return copied == (ssize_t)len;
}

/* The file has, in pages: the size, what is resident, and how much of that is files'. */
uint64_t guest_memory_private_bytes(pid_t qemu)
{
	AUTO(free) char *path = xasprintf("/proc/%d/statm", (int)qemu);
	AUTO(buf_release) struct buf text = { 0 };
	char *rest = read_file(path, KIB, &text, &(struct err){ 0 }) ? strchr(buf_str(&text), ' ')
								     : NULL;

	if (!rest)
		return 0;

	uint64_t resident = strtoull(rest, &rest, 10);

	return (resident - strtoull(rest, NULL, 10)) * (uint64_t)sysconf(_SC_PAGESIZE);
}
