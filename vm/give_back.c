/*
 * Giving the host back the memory and the disk that the guest has freed.
 *
 * What the host has lent plus what the guest has free stays level while the guest takes more, and
 * rises when it frees some. So a look at that sum is all that a sandbox costs while nothing is
 * freed, and a small one's guest is not even asked.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "mux/protocol.h"
#include "mux/record.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/guest/run.h"
#include "vm/snapshot/free_pages.h"
#include "vm/vm_private.h"

#define LOOK_INTERVAL_MS 15000
#define ANSWER_TIMEOUT_MS 10000
#define LONGEST_PAUSE_MS 250
#define WORTHWHILE_BYTES (32 * MIB)
#define QEMUS_OWN_BYTES (64 * MIB)

struct gauge {
	bool is_large; /* the host has lent enough for some to be worth taking back */
	uint64_t lent, free;
	uint64_t lowest; /* sum since the last time that some was given back; 0 before the first */
};

struct giver {
	struct vm *vm;
	pthread_t thread;
	int cancel[2];
	struct gauge memory, disk;
};

/* Never waits, since whoever has the lock may be waiting for this thread to end. */
static bool try_lock(const struct giver *giver)
{
	return pthread_mutex_trylock(&giver->vm->history_lock) == 0;
}

static void unlock(const struct giver *giver)
{
	pthread_mutex_unlock(&giver->vm->history_lock);
}

static bool measure_host(struct giver *giver)
{
	const struct vm *vm = giver->vm;
	struct stat layer;

	if (!try_lock(giver))
		return false;
	giver->memory.lent = guest_memory_private_bytes(qemu_pid(vm->machine->qemu));
	giver->memory.is_large = !vm->machine->cannot_watch &&
				 giver->memory.lent >= QEMUS_OWN_BYTES + WORTHWHILE_BYTES;
	giver->disk.lent = 0;
	for (size_t i = vm->disk.image_layers; i < vm->disk.files.count; i++) {
		uint64_t bytes = fstat(vm->disk.files.fds[i], &layer) < 0
					 ? 0
					 : (uint64_t)layer.st_blocks * 512;

		giver->disk.lent += bytes;
		giver->disk.is_large = bytes >= WORTHWHILE_BYTES; /* only the top one can shrink */
	}
	unlock(giver);
	return true;
}

static bool read_answer(const struct giver *giver, int stream, struct buf *in,
			struct record *answer)
{
	int64_t deadline = now_ms() + ANSWER_TIMEOUT_MS;

	while (record_parse(buf_str(in), in->len, RECORD_MAX_TO_HOST, answer) != PARSE_OK) {
		struct pollfd fds[] = { { stream, POLLIN }, { giver->cancel[0], POLLIN } };

		if (in->len > RECORD_MAX_TO_HOST ||
		    os_poll(fds, ARRAY_SIZE(fds), ms_until(deadline)) <= 0 || fds[1].revents)
			return false;

		ssize_t count = read(stream, buf_reserve(in, KIB), KIB);

		if (count <= 0)
			return false;
		buf_commit(in, (size_t)count);
	}
	return true;
}

/* An older agent gives no answer. */
static bool measure_guest(struct giver *giver, bool was_paused)
{
	AUTO(buf_release) struct buf service = { 0 };
	AUTO(buf_release) struct buf in = { 0 };
	AUTO(close) int stream = -1;
	size_t start = record_begin(&service, RECORD_OPEN_FREE_SPACE);
	struct record answer;

	if (was_paused)
		record_add_number(&service, TAG_TIME_NS, (uint64_t)clock_ns(CLOCK_REALTIME));
	record_end(&service, start);
	if (!link_open(giver->vm->machine->link, &service, NULL, &stream, 1, &(struct err){ 0 }) ||
	    !read_answer(giver, stream, &in, &answer))
		return false;
	giver->memory.free = record_number(&answer, TAG_FREE_MEMORY);
	giver->disk.free = record_number(&answer, TAG_FREE_DISK);
	return true;
}

static bool has_risen(struct gauge *gauge)
{
	gauge->lowest = MIN(gauge->lowest, gauge->lent + gauge->free);
	return gauge->is_large && gauge->lent + gauge->free - gauge->lowest >= WORTHWHILE_BYTES;
}

static bool is_running(struct qmp *qmp, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *status = qmp_query(qmp, "query-status", NULL, -1, err);

	return cJSON_IsTrue(json_get(status, "running"));
}

/* QEMU syncs the disk to pause or to flush, and the guest stands still for what is left to do. */
static bool sync_disk(const struct giver *giver)
{
	const struct fdlist *layers = &giver->vm->disk.files;

	if (!giver->vm->machine->durable)
		return true;
	if (!try_lock(giver))
		return false;

	AUTO(close) int top = fcntl(layers->fds[layers->count - 1], F_DUPFD_CLOEXEC, 0);

	unlock(giver);
	return os_sync(top);
}

/* Whether it got to all of them. A guest that was halted at a checkpoint must stay so. */
static bool discard(struct vm *vm, bool *marks, struct err *err)
{
	struct machine *machine = vm->machine;
	struct qmp *qmp = qemu_qmp(machine->qemu);

	if (!machine->dirty || !is_running(qmp, err))
		return false;

	int64_t began = now_ms(), deadline = began + LONGEST_PAUSE_MS;

	if (qmp_call(qmp, "stop", NULL, err) &&
	    !dirty_pages_discard(machine->dirty, SINCE_GIVING_BACK_BEGAN, marks, deadline, err))
		machine_stop_watching(machine, err);
	report_debug("gave back free memory in a pause of %d ms", (int)(now_ms() - began));

	bool in_time = ms_until(deadline);

	if (!qmp_call(qmp, "cont", NULL, err)) {
		report_event("the guest does not go on after a pause: %s", err->message);
		vm_note_loss(vm);
	}
	return in_time;
}

/* These two return false if they are to be tried again at the next look. */
static bool give_memory(struct giver *giver)
{
	struct machine *machine = giver->vm->machine;
	AUTO(free) bool *marks = xcalloc(machine->memory_pages, sizeof(*marks));
	struct guest_memory guest;
	struct err failure;

	if (!try_lock(giver))
		return false;

	bool is_watched = machine_watch_writes(machine, SINCE_GIVING_BACK_BEGAN);

	unlock(giver);
	if (!is_watched)
		return true;
	if (!guest_memory_find(&guest, qemu_pid(machine->qemu), machine->memory,
			       machine->memory_pages, &failure) ||
	    !guest_memory_mark_written(&guest, marks, &failure) ||
	    !free_pages_find(machine, giver->vm->hardware.arch, marks, giver->cancel, &failure)) {
		report_debug("cannot give back free memory: %s", failure.message);
		return true;
	}
	if (!sync_disk(giver) || !try_lock(giver))
		return false;

	bool done = discard(giver->vm, marks, &failure);

	unlock(giver);
	return done;
}

static bool give_disk(struct giver *giver)
{
	struct machine *machine = giver->vm->machine;
	const struct process_spec task = task_spec(STRINGS("trim"), true);
	AUTO(buf_release) struct buf ranges = { 0 };
	struct err failure;

	if (!sync_disk(giver) || !try_lock(giver))
		return false;
	if (machine_flush_disk(machine, &failure))
		live_disk_add_used_ranges(&giver->vm->disk, &ranges);
	unlock(giver);

	const struct run_io io = { ranges.data, ranges.len, .cancel_fd = giver->cancel };

	if (ranges.len &&
	    !task_run_with(guest_process_start(machine->link, &task, NULL, &failure), io, &failure))
		report_debug("cannot give back free disk space: %s", failure.message);
	return true;
}

static void look(struct giver *giver)
{
	struct gauge *memory = &giver->memory, *disk = &giver->disk;

	if (!measure_host(giver) || !(memory->is_large || disk->is_large) ||
	    !measure_guest(giver, false))
		return;

	bool gave_disk = has_risen(disk) && give_disk(giver);
	bool has_memory = has_risen(memory), gave_memory = has_memory && give_memory(giver);

	/* What the guest has freed meanwhile must count as a rise, so the lower reading stands. */
	uint64_t free_memory = memory->free, free_disk = disk->free;

	if (!(gave_disk || has_memory) || !measure_guest(giver, has_memory) || !measure_host(giver))
		return;
	if (gave_memory)
		memory->lowest = memory->lent + MIN(memory->free, free_memory);
	if (gave_disk)
		disk->lowest = disk->lent + MIN(disk->free, free_disk);
}

static void *keep_looking(void *context)
{
	struct giver *giver = context;

	while (os_poll(&(struct pollfd){ giver->cancel[0], POLLIN }, 1, LOOK_INTERVAL_MS) <= 0)
		look(giver);
	return NULL;
}

static void giver_free(struct giver *giver)
{
	close_fd(&giver->cancel[0]);
	close_fd(&giver->cancel[1]);
	free(giver);
}

void vm_start_giving_back(struct vm *vm)
{
	struct giver *giver = xmalloc(sizeof(*giver));

	*giver = (struct giver){ vm, .cancel = { -1, -1 } };
	if (os_pipe(giver->cancel) &&
	    thread_create(&giver->thread, keep_looking, giver, &(struct err){ 0 }))
		vm->giver = giver;
	else
		giver_free(giver);
}

void vm_stop_giving_back(struct vm *vm)
{
	struct giver *giver = take_ptr(&vm->giver);

	if (!giver)
		return;
	write_all(giver->cancel[1], "", 1);
	pthread_join(giver->thread, NULL);
	giver_free(giver);
}
