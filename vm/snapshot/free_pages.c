#include "vm/snapshot/free_pages.h"

#include <string.h>

#include "mux/protocol.h"
#include "util/clock.h"
#include "vm/guest/guest_process.h"
#include "vm/guest/run.h"

#define ANSWER_TIMEOUT_MS 10000

static bool is_asked_for(const bool *group)
{
	return memchr(group, true, FREE_PAGES_GROUP);
}

/* Returns the number of frames. */
static size_t list_frames(const struct arch *arch, const bool *marks, size_t pages,
			  struct buf *lines)
{
	unsigned long long first = 0, count = 0;
	size_t total = 0;

	for (size_t page = 0; page < pages; page += FREE_PAGES_GROUP) {
		if (!is_asked_for(marks + page))
			continue;

		uint64_t frame =
			arch->ram_address(page * MEMORY_PAGE, pages * MEMORY_PAGE) / MEMORY_PAGE;

		if (frame != first + count) {
			buf_printf(lines, "%llu %llu\n", first, count);
			first = frame;
			count = 0;
		}
		count += FREE_PAGES_GROUP;
		total += FREE_PAGES_GROUP;
	}
	buf_printf(lines, "%llu %llu\n", first, count);
	return total;
}

static void keep_free(bool *marks, size_t pages, const uint8_t *bits)
{
	for (bool *group = marks; group < marks + pages; group += FREE_PAGES_GROUP) {
		if (!is_asked_for(group))
			continue;
		for (size_t i = 0; i < FREE_PAGES_GROUP; i++)
			group[i] &= bits[i / 8] >> i % 8 & 1;
		bits += FREE_PAGES_GROUP / 8;
	}
}

bool free_pages_find(struct machine *machine, const struct arch *arch, bool *marks,
		     const int *cancel_fd, struct err *err)
{
	const struct process_spec task = task_spec(STRINGS("free-pages"), true);
	AUTO(buf_release) struct buf lines = { 0 };
	AUTO(buf_release) struct buf bits = { 0 };
	size_t frames = list_frames(arch, marks, machine->memory_pages, &lines);
	const struct run_io io = { lines.data, lines.len, &bits, .cancel_fd = cancel_fd,
				   .deadline = now_ms() + ANSWER_TIMEOUT_MS };
	bool found =
		task_run_with(guest_process_start(machine->link, &task, NULL, err), io, err) &&
		(bits.len == frames / 8 ||
		 err_set(err, ERR_FAILED, "the guest's list of free pages has a wrong length"));

	if (found)
		keep_free(marks, machine->memory_pages, (const uint8_t *)buf_str(&bits));
	else
		memset(marks, false, machine->memory_pages);
	return found;
}
