#include "vm/snapshot/capture.h"

#include <string.h>
#include <sys/stat.h>

#include "image/layers.h"
#include "util/files.h"
#include "util/report.h"
#include "vm/snapshot/free_pages.h"

#define PAGE_FILES_LIMIT 16

/*
 * Pages in page files are copied at each restore, and forks do not share them. Past a quarter of
 * the base, or this many, a new base is worth its space.
 */
#define ALWAYS_WORTH_PAGES (16 * MIB / MEMORY_PAGE)

#define SAMPLED_PAGES 128

struct capture {
	struct machine *machine;
	struct guest_memory guest; /* without pages if we have no access to it */
	const char *dir;
	struct memory *earlier; /* what dir holds so far, or NULL */
	bool of_this_machine;
	bool is_draft; /* earlier is a new base, written while the guest ran */
	bool *unused; /* free pages, whose content does not matter */
	bool *marks; /* the pages at hand */
};

static bool is_same_file(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static size_t count_marks(const struct capture *capture)
{
	size_t count = 0;

	for (size_t page = 0; page < capture->guest.pages; page++)
		count += capture->marks[page];
	return count;
}

static void unmark_unused(struct capture *capture)
{
	for (size_t page = 0; page < capture->guest.pages; page++)
		capture->marks[page] &= !capture->unused[page];
}

/* Marks the pages in use that may be other than zeros. */
static bool mark_all(struct capture *capture, struct err *err)
{
	memset(capture->marks, false, capture->guest.pages);
	memory_mark_data(capture->machine->memory, capture->guest.pages, capture->marks);
	if (!guest_memory_mark_written(&capture->guest, capture->marks, err))
		return false;
	unmark_unused(capture);
	return true;
}

static void mark_foreign(struct capture *capture)
{
	const struct memory *earlier = capture->earlier;

	if (!is_same_file(capture->machine->memory, earlier->base)) {
		memory_mark_data(capture->machine->memory, earlier->pages, capture->marks);
		memory_mark_data(earlier->base, earlier->pages, capture->marks);
	}
	for (size_t page = 0; earlier->pages_in_files && page < earlier->pages; page++)
		capture->marks[page] |= memory_file_of(earlier, page) != 0;
}

/* Marks the pages in use that may differ from the earlier ones. */
static bool mark_suspects(struct capture *capture, struct err *err)
{
	const struct dirty_pages *dirty = capture->machine->dirty;
	bool is_own = capture->of_this_machine || capture->is_draft;

	memset(capture->marks, false, capture->guest.pages);
	if (dirty && is_own)
		dirty_pages_mark(dirty, capture->is_draft ? SINCE_CAPTURE_BEGAN : SINCE_CHECKPOINT,
				 capture->marks);
	else if (!guest_memory_mark_written(&capture->guest, capture->marks, err))
		return false;
	if (!is_own)
		mark_foreign(capture);
	unmark_unused(capture);
	return true;
}

static size_t worthwhile_pages(const struct memory *earlier)
{
	struct stat st;
	size_t in_base =
		fstat(earlier->base, &st) < 0 ? 0 : (size_t)st.st_blocks * 512 / MEMORY_PAGE;

	return MAX(ALWAYS_WORTH_PAGES, in_base / 4);
}

static bool seems_changed(struct capture *capture, size_t page)
{
	char now[MEMORY_PAGE], then[MEMORY_PAGE];
	struct err ignored;

	return guest_memory_read(&capture->guest, page, 1, now, &ignored) &&
	       memory_read(capture->earlier, page, 1, then, &ignored) &&
	       memcmp(now, then, MEMORY_PAGE) != 0;
}

/* From a sample of the marked pages. A wrong guess costs only time or space. */
static bool seems_to_need_base(struct capture *capture)
{
	const struct memory *earlier = capture->earlier;
	size_t marked = count_marks(capture), step = marked / SAMPLED_PAGES + 1;
	size_t in_files = earlier->pages_in_files, limit = worthwhile_pages(earlier);

	if (in_files + marked <= limit)
		return false;
	for (size_t page = 0, seen = 0; page < earlier->pages; page++)
		if (capture->marks[page] && ++seen % step == 0 && !memory_file_of(earlier, page) &&
		    seems_changed(capture, page))
			in_files += step;
	return in_files > limit;
}

/* Unmarks the pages that are as they were. Sets *too_many and gives up once that is so. */
static bool keep_changed(struct capture *capture, bool *too_many, struct err *err)
{
	AUTO(free) char *now = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	AUTO(free) char *then = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	const struct memory *earlier = capture->earlier;
	size_t in_files = earlier->pages_in_files;
	size_t limit = capture->is_draft ? SIZE_MAX : worthwhile_pages(earlier);
	bool *marks = capture->marks;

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

static struct memory_selection select_marked(struct capture *capture)
{
	return (struct memory_selection){ capture->marks, capture->guest.pages, guest_memory_read,
					  &capture->guest };
}

/* A tall stack of page files loses its upper part to the new one. */
static bool write_changed(struct capture *capture, struct err *err)
{
	const struct memory *earlier = capture->earlier;
	size_t count = earlier->files.count;
	size_t kept = layers_to_keep(earlier->file_pages, count, PAGE_FILES_LIMIT);
	const struct memory_selection selection = select_marked(capture);

	for (size_t page = 0; kept < count && page < earlier->pages; page++)
		capture->marks[page] |= memory_file_of(earlier, page) > kept;
	unmark_unused(capture);
	for (size_t i = kept; i < count; i++)
		if (!remove_tree(earlier->paths.items[i], err))
			return false;
	return memory_write_pages(capture->dir, kept, &selection, err);
}

static bool write_base(struct capture *capture, struct err *err)
{
	const struct memory_selection selection = select_marked(capture);

	return mark_all(capture, err) && memory_unlink(capture->dir, err) &&
	       memory_write_base(capture->dir, &selection, err);
}

/* It is synced now, or the flush of the disk in the pause might have to wait for it. */
static bool write_draft(struct capture *capture, struct err *err)
{
	memory_close(take_ptr(&capture->earlier));
	capture->is_draft = true;
	return write_base(capture, err) && sync_tree(capture->dir, err) &&
	       (capture->earlier = memory_open(capture->dir, capture->guest.pages, err));
}

static bool find_unused(struct capture *capture, const struct arch *arch, struct err *err)
{
	struct err failure;

	if (!mark_all(capture, err))
		return false;
	if (!free_pages_find(capture->machine, arch, capture->marks, NULL, &failure))
		report_debug("the guest does not say which pages are free: %s", failure.message);
	memcpy(capture->unused, capture->marks, capture->guest.pages);
	return true;
}

static bool prepare_memory(struct capture *capture, const struct arch *arch, struct err *err)
{
	bool is_watched = machine_watch_writes(capture->machine, SINCE_CAPTURE_BEGAN);

	if (capture->earlier && !mark_suspects(capture, err))
		return false;

	bool needs_base = !capture->earlier || seems_to_need_base(capture);

	if (is_watched && (needs_base || count_marks(capture) > ALWAYS_WORTH_PAGES)) {
		if (!find_unused(capture, arch, err) ||
		    (capture->earlier && !mark_suspects(capture, err)))
			return false;
		needs_base = !capture->earlier || seems_to_need_base(capture);
	}
	return !needs_base || write_draft(capture, err);
}

static bool gain_access(struct capture *capture, struct err *err)
{
	const struct machine *machine = capture->machine;
	struct guest_memory start;

	if (!guest_memory_find(&start, qemu_pid(machine->qemu), machine->memory,
			       machine->memory_pages, err))
		return false;
	start.pages = MEMORY_CHUNK_PAGES;
	if (!guest_memory_mark_written(&start, capture->marks, err))
		return false;
	capture->guest = start;
	capture->guest.pages = machine->memory_pages;
	return true;
}

struct capture *capture_begin(struct machine *machine, const struct arch *arch,
			      const struct capture_reference *reference, const char *dir,
			      struct err *err)
{
	AUTO(capture_free) struct capture *capture = xmalloc(sizeof(*capture));
	size_t pages = machine->memory_pages;
	struct err failure;

	*capture = (struct capture){
		.machine = machine,
		.dir = dir,
		.of_this_machine = reference->of_this_machine,
		.unused = xcalloc(pages, sizeof(bool)),
		.marks = xcalloc(pages, sizeof(bool)),
	};
	if (!gain_access(capture, &failure)) {
		report_debug("QEMU will write out all memory: %s", failure.message);
		return take_ptr(&capture);
	}

	/* The reference may be in the cache: on another file system, or gone. */
	if (reference->dir && memory_share(reference->dir, dir, &failure))
		capture->earlier = memory_open(dir, pages, &failure);
	return prepare_memory(capture, arch, err) ? take_ptr(&capture) : NULL;
}

/* A page that was written since the question may be in use again. */
static void settle_unused(struct capture *capture)
{
	struct machine *machine = capture->machine;
	struct err failure;

	if (machine->dirty && !dirty_pages_settle(machine->dirty, &failure))
		machine_stop_watching(machine, &failure);
	if (machine->dirty)
		dirty_pages_unmark(machine->dirty, SINCE_CAPTURE_BEGAN, capture->unused);
	else
		memset(capture->unused, false, capture->guest.pages);
}

static bool write_memory(struct capture *capture, struct err *err)
{
	const struct memory_selection selection = select_marked(capture);
	bool too_many;

	settle_unused(capture);
	if (!mark_suspects(capture, err) || !keep_changed(capture, &too_many, err))
		return false;
	if (capture->is_draft)
		return memory_amend_base(capture->dir, &selection, err);
	return too_many ? write_base(capture, err) : write_changed(capture, err);
}

bool capture_finish(struct capture *capture, struct err *err)
{
	struct machine *machine = capture->machine;
	const struct memory_selection nothing = { capture->marks, machine->memory_pages };

	if (capture->guest.pages)
		return machine_save_devices(machine, capture->dir, err) &&
		       write_memory(capture, err);
	memset(capture->marks, false, machine->memory_pages);
	return memory_write_base(capture->dir, &nothing, err) &&
	       machine_save_everything(machine, capture->dir, err);
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	memory_close(capture->earlier);
	free(capture->unused);
	free(capture->marks);
	free(capture);
}

bool capture_note_kept(const struct capture *capture)
{
	if (capture->machine->dirty)
		dirty_pages_restart(capture->machine->dirty, SINCE_CHECKPOINT);

	/* Where QEMU wrote out the memory, the memory file is empty. */
	return capture->guest.pages;
}
