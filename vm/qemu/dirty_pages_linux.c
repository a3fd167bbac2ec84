/*
 * A userfaultfd has the kernel write-protect the guest's pages, and lift that by itself at the next
 * write, be it by an emulated CPU, by KVM or by a system call. A page that loses its protection in
 * any other way only counts as written.
 */
#include "vm/qemu/dirty_pages.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "util/child.h"
#include "util/clock.h"
#include "vm/qemu/confine_linux.h"
#include "vm/qemu/remote_call_linux.h"

/* Stated here, because the headers of the machine that builds may be older than the kernel. */
enum {
	CALL_PIDFD_OPEN = 434,
	CALL_PIDFD_GETFD = 438,
	FEATURE_LIFTS_PROTECTION = 1 << 15, /* UFFD_FEATURE_WP_ASYNC */
	SCAN_PROTECTS = 1,
	SCAN_NEEDS_WATCH = 2,
	IS_WRITTEN = 1 << 1,
	IS_OF_FILE = 1 << 2,
	IS_PRESENT = 1 << 3,
	IS_SWAPPED = 1 << 4,
};

struct scan {
	uint64_t size, flags, start, end, reached, runs, most_runs, most_pages;
	uint64_t inverted, all_of, any_of, reported;
};

struct run {
	uint64_t start, end, kinds;
};

#define SCAN_PAGEMAP _IOWR('f', 16, struct scan)
#define RUNS_AT_A_TIME 512
#define WINDOW_BYTES (2 * MIB)

/* Each run costs two stops of QEMU. */
#define SHORTEST_DISCARD_PAGES 16

struct dirty_pages {
	struct guest_memory memory;
	int watch, pagemap;
	uint8_t *moments; /* for each page, those since which it was written */
};

/* The C libraries disagree about the type of ioctl's request. */
static long control(int fd, unsigned long request, void *argument)
{
	return syscall(SYS_ioctl, fd, request, argument);
}

static bool agree_on_features(int watch)
{
	return control(watch, UFFDIO_API,
		       &(struct uffdio_api){ UFFD_API, FEATURE_LIFTS_PROTECTION }) == 0;
}

static struct uffdio_range range_of(const struct dirty_pages *dirty, size_t page, size_t count)
{
	return (struct uffdio_range){ dirty->memory.address + page * MEMORY_PAGE,
				      count * MEMORY_PAGE };
}

/* A seccomp filter, such as one of systemd's, may answer these calls by killing the caller. */
static bool survives_calls(void)
{
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		syscall(SYS_userfaultfd, QEMU_USERFAULTFD_FLAGS);
		syscall(SYS_ptrace, PTRACE_SEIZE, -1, 0, 0);
		syscall(CALL_PIDFD_OPEN, -1, 0);
		syscall(CALL_PIDFD_GETFD, -1, -1, 0);
		_exit(0);
	}
	return child > 0 && child_wait(child) == 0;
}

/* A userfaultfd belongs to the memory of the process that makes it, but any other can use it. */
static int make_watch_in(pid_t qemu, struct err *err)
{
	if (prctl(PR_GET_SECCOMP) != 0 && !survives_calls()) {
		err_set(err, ERR_FAILED, "a seccomp filter forbids watching for writes");
		return -1;
	}

	AUTO(close) int trial = (int)syscall(SYS_userfaultfd, QEMU_USERFAULTFD_FLAGS);

	if (trial < 0 || !agree_on_features(trial)) {
		err_sys(err, errno, "this kernel cannot watch for writes");
		return -1;
	}

	AUTO(close) int process = (int)syscall(CALL_PIDFD_OPEN, qemu, 0);
	AUTO(remote_release) struct remote *remote = remote_hold(qemu, err);

	if (!remote)
		return -1;

	long theirs = remote_call(remote, SYS_userfaultfd, QEMU_USERFAULTFD_FLAGS, 0, 0);
	int ours = theirs < 0 ? -1 : (int)syscall(CALL_PIDFD_GETFD, process, theirs, 0);

	if (ours < 0)
		err_sys(err, errno, "cannot get a userfaultfd from QEMU");
	if (theirs >= 0)
		remote_call(remote, SYS_close, (uint64_t)theirs, 0, 0);
	return ours;
}

struct dirty_pages *dirty_pages_watch(const struct guest_memory *memory, struct err *err)
{
	AUTO(dirty_pages_free) struct dirty_pages *dirty = xmalloc(sizeof(*dirty));
	AUTO(free) char *path = xasprintf("/proc/%d/pagemap", (int)memory->pid);

	*dirty = (struct dirty_pages){ *memory, make_watch_in(memory->pid, err), -1,
				       xcalloc(memory->pages, 1) };
	if (dirty->watch < 0)
		return NULL;

	struct uffdio_register all = { range_of(dirty, 0, memory->pages), UFFDIO_REGISTER_MODE_WP };

	if (agree_on_features(dirty->watch) && control(dirty->watch, UFFDIO_REGISTER, &all) == 0 &&
	    (dirty->pagemap = open(path, O_RDONLY | O_CLOEXEC)) >= 0)
		return take_ptr(&dirty);
	err_sys(err, errno, "cannot watch the guest's memory");
	return NULL;
}

/*
 * Notes and protects the written ones between two addresses, and returns their number, or -1. What
 * is still the file's needs no protection, since a write makes a new page of it.
 */
static ssize_t collect(struct dirty_pages *dirty, uint64_t start, uint64_t end)
{
	const uint64_t first = dirty->memory.address;
	struct run runs[RUNS_AT_A_TIME];
	ssize_t total = 0;
	struct scan scan = {
		.size = sizeof(scan),
		.flags = SCAN_PROTECTS | SCAN_NEEDS_WATCH,
		.start = start,
		.end = end,
		.runs = (uintptr_t)runs,
		.most_runs = ARRAY_SIZE(runs),
		.inverted = IS_OF_FILE,
		.all_of = IS_WRITTEN | IS_OF_FILE,
		.any_of = IS_PRESENT | IS_SWAPPED,
		.reported = IS_WRITTEN,
	};

	for (; scan.start < scan.end; scan.start = scan.reached) {
		guest_memory_hold_copies();
		long count = control(dirty->pagemap, SCAN_PAGEMAP, &scan);
		guest_memory_allow_copies();

		if (count < 0 || scan.reached <= scan.start)
			return -1;
		for (long i = 0; i < count; i++) {
			size_t written = (runs[i].end - runs[i].start) / MEMORY_PAGE;

			memset(dirty->moments + (runs[i].start - first) / MEMORY_PAGE, UINT8_MAX,
			       written);
			total += (ssize_t)written;
		}
	}
	return total;
}

/*
 * To tell a file's page from another is slow, and to protect a range has KVM forget all of it. So a
 * plainer scan passes over what is protected already.
 */
bool dirty_pages_update(struct dirty_pages *dirty, struct err *err)
{
	struct run found;
	struct scan scan = {
		.size = sizeof(scan),
		.flags = SCAN_NEEDS_WATCH,
		.start = dirty->memory.address,
		.end = dirty->memory.address + dirty->memory.pages * MEMORY_PAGE,
		.runs = (uintptr_t)&found,
		.most_runs = 1,
		.most_pages = 1,
		.all_of = IS_WRITTEN,
		.any_of = IS_PRESENT | IS_SWAPPED,
		.reported = IS_WRITTEN,
	};

	for (long count; scan.start < scan.end &&
			 (count = control(dirty->pagemap, SCAN_PAGEMAP, &scan)) != 0;) {
		if (count > 0)
			scan.start = MIN(found.start + WINDOW_BYTES, scan.end);
		if (count < 0 || collect(dirty, found.start, scan.start) < 0)
			return err_sys(err, errno, "cannot find the guest's written pages");
	}
	return true;
}

bool dirty_pages_settle(struct dirty_pages *dirty, struct err *err)
{
	const uint64_t first = dirty->memory.address;
	char page[MEMORY_PAGE];

	if (!dirty_pages_update(dirty, err) || !guest_memory_read(&dirty->memory, 0, 1, page, err))
		return false;

	/* The first write may only make the page. The second meets its protection. */
	for (int round = 0; round < 2; round++)
		if (!guest_memory_write(&dirty->memory, 0, 1, page, err) ||
		    collect(dirty, first, first + MEMORY_PAGE) != 1)
			return err_set(err, ERR_FAILED, "the kernel did not report a written page");
	return true;
}

void dirty_pages_restart(struct dirty_pages *dirty, enum moment moment)
{
	for (size_t page = 0; page < dirty->memory.pages; page++)
		dirty->moments[page] &= (uint8_t)~moment;
}

void dirty_pages_mark(const struct dirty_pages *dirty, enum moment moment, bool *marks)
{
	for (size_t page = 0; page < dirty->memory.pages; page++)
		marks[page] |= (dirty->moments[page] & moment) != 0;
}

void dirty_pages_unmark(const struct dirty_pages *dirty, enum moment moment, bool *marks)
{
	for (size_t page = 0; page < dirty->memory.pages; page++)
		marks[page] &= !(dirty->moments[page] & moment);
}

/* Protection would outlive the pages, which would then look as if they were swapped out. */
static bool discard_run(const struct dirty_pages *dirty, struct remote *remote, size_t page,
			size_t count)
{
	struct uffdio_writeprotect lift = { range_of(dirty, page, count) };

	return control(dirty->watch, UFFDIO_WRITEPROTECT, &lift) == 0 &&
	       remote_call(remote, SYS_madvise, lift.range.start, lift.range.len, MADV_DONTNEED) ==
		       0;
}

bool dirty_pages_discard(struct dirty_pages *dirty, enum moment moment, bool *marks,
			 int64_t deadline, struct err *err)
{
	AUTO(remote_release) struct remote *remote = remote_hold(dirty->memory.pid, err);

	if (!remote)
		return false;

	/* That thread writes even to a paused guest, and stands still only from its first call. */
	if (remote_call(remote, SYS_getpid, 0, 0, 0) < 0)
		return err_sys(err, errno, "cannot hold QEMU");
	if (!dirty_pages_settle(dirty, err))
		return false;
	dirty_pages_unmark(dirty, moment, marks);
	for (size_t first = 0, end = 0; end <= dirty->memory.pages; end++) {
		if (end < dirty->memory.pages && marks[end])
			continue;
		if (end - first >= SHORTEST_DISCARD_PAGES && ms_until(deadline) &&
		    !discard_run(dirty, remote, first, end - first))
			return err_sys(err, errno, "cannot give the guest's memory back");
		first = end + 1;
	}
	return true;
}

void dirty_pages_free(struct dirty_pages *dirty)
{
	if (!dirty)
		return;
	close_fd(&dirty->watch);
	close_fd(&dirty->pagemap);
	free(dirty->moments);
	free(dirty);
}
