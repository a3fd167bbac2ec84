#include "vm/snapshot/capture.h"

#include <string.h>
#include <sys/stat.h>

#include "image/layers.h"
#include "util/files.h"
#include "util/report.h"
#include "vm/qemu/guest_memory.h"

#define PAGE_FILES_LIMIT 16

/*
 * Pages in page files are copied at each restore, and forks do not share them. Past a quarter of
 * the base, or this many, a new base is worth its space.
 */
#define ALWAYS_WORTH_PAGES (16 * MIB / MEMORY_PAGE)

struct capture {
	struct guest_memory guest;
	int mapped;
	const char *dir;
	bool *written; /* the pages that may differ from the mapped file */
};

static bool is_same_file(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static bool *find_suspects(const struct capture *capture, const struct memory *earlier,
			   bool of_this_machine)
{
	size_t pages = capture->guest.pages;
	bool *suspects = memcpy(xmalloc(pages), capture->written, pages);

	if (of_this_machine)
		return suspects;
	if (!is_same_file(capture->mapped, earlier->base)) {
		memory_mark_data(capture->mapped, pages, suspects);
		memory_mark_data(earlier->base, pages, suspects);
	}
	for (size_t page = 0; earlier->pages_in_files && page < pages; page++)
		suspects[page] |= memory_file_of(earlier, page) != 0;
	return suspects;
}

static size_t worthwhile_pages(const struct memory *earlier)
{
	struct stat st;
	size_t in_base =
		fstat(earlier->base, &st) < 0 ? 0 : (size_t)st.st_blocks * 512 / MEMORY_PAGE;

	return MAX(ALWAYS_WORTH_PAGES, in_base / 4);
}

/* Unmarks the pages that are as they were. Sets *too_many and gives up once that is so. */
static bool keep_changed(struct capture *capture, const struct memory *earlier, bool *marks,
			 bool *too_many, struct err *err)
{
	AUTO(free) char *now = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	AUTO(free) char *then = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	size_t in_files = earlier->pages_in_files, limit = worthwhile_pages(earlier);

	for (size_t page = 0, count;
	     in_files <= limit && (count = memory_next_run(marks, earlier->pages, &page));) {
		if (!guest_memory_read(&capture->guest, page, count, now, err) ||
		    !memory_read(earlier, page, count, then, err))
			return false;
		for (size_t at = 0; at < count * MEMORY_PAGE; at += MEMORY_PAGE, page++) {
			marks[page] = memcmp(now + at, then + at, MEMORY_PAGE) != 0;
			in_files += marks[page] && !memory_file_of(earlier, page);
		}
	}
	*too_many = in_files > limit;
	return true;
}

static struct memory_selection select_pages(struct capture *capture, const bool *marks)
{
	return (struct memory_selection){ marks, capture->guest.pages, guest_memory_read,
					  &capture->guest };
}

/* A tall stack of page files loses its upper part to the new one. */
static bool write_changed(struct capture *capture, const struct memory *earlier, bool *changed,
			  struct err *err)
{
	size_t count = earlier->files.count;
	size_t kept = layers_to_keep(earlier->file_pages, count, PAGE_FILES_LIMIT);
	const struct memory_selection selection = select_pages(capture, changed);

	for (size_t page = 0; kept < count && page < earlier->pages; page++)
		changed[page] |= memory_file_of(earlier, page) > kept;
	for (size_t i = kept; i < count; i++)
		if (!remove_tree(earlier->paths.items[i], err))
			return false;
	return memory_write_pages(capture->dir, kept, &selection, err);
}

static bool write_base(struct capture *capture, struct err *err)
{
	const struct memory_selection selection = select_pages(capture, capture->written);

	memory_mark_data(capture->mapped, capture->guest.pages, capture->written);
	return memory_unlink(capture->dir, err) && memory_write_base(capture->dir, &selection, err);
}

static bool write_memory(struct capture *capture, const struct capture_reference *reference,
			 struct err *err)
{
	AUTO(memory_close) struct memory *earlier = NULL;
	struct err unusable;
	bool too_many;

	/* The reference may be in the cache: on another file system, or gone. */
	if (reference->dir && memory_share(reference->dir, capture->dir, &unusable))
		earlier = memory_open(capture->dir, capture->guest.pages, &unusable);
	if (!earlier)
		return write_base(capture, err);

	AUTO(free) bool *marks = find_suspects(capture, earlier, reference->of_this_machine);

	if (!keep_changed(capture, earlier, marks, &too_many, err))
		return false;
	return too_many ? write_base(capture, err) : write_changed(capture, earlier, marks, err);
}

bool capture_machine(struct machine *machine, const struct capture_reference *reference,
		     const char *dir, struct err *err)
{
	AUTO(free) bool *written = xcalloc(machine->memory_pages, sizeof(*written));
	struct capture capture = { .mapped = machine->memory, .dir = dir, .written = written };
	struct err denial;

	if (guest_memory_find(&capture.guest, qemu_pid(machine->qemu), machine->memory,
			      machine->memory_pages, &denial) &&
	    guest_memory_mark_written(&capture.guest, written, &denial))
		return machine_save_devices(machine, dir, err) &&
		       write_memory(&capture, reference, err);

	const struct memory_selection nothing = { memset(written, false, machine->memory_pages),
						  machine->memory_pages };

	report_debug("QEMU will write out all memory: %s", denial.message);
	return memory_write_base(dir, &nothing, err) && machine_save_everything(machine, dir, err);
}
