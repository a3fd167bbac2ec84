/* Closing a sandbox's disk, and writing it out as a save. */
#include <sodium.h>

#include "image/pin.h"
#include "image/save.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/own_init.h"
#include "vm/history.h"
#include "vm/vm_private.h"
#include "vm/snapshot/merge.h"

#define ROOM_WAIT_MS 30000
#define ROOM_POLL_MS 100

struct saving {
	const struct qemu_install *qemu;
	const struct image *image;
	struct fdlist layers; /* borrowed */
	bool compress;
};

static bool write_layer(const char *path, void *context, struct err *err)
{
	const struct saving *saving = context;
	size_t kept = saving->image->base.layer_count;

	return merge_to_path(&(struct merge){ saving->qemu, saving->layers, kept }, path,
			     saving->image->layers.items[kept - 1], saving->compress, err);
}

static bool write_save(struct saving saving, const char *target, bool last_use, struct err *err)
{
	const struct save_source source = { saving.image, NULL, write_layer, &saving, last_use };

	return save_write(target, &source, err) || err_wrap(err, "cannot save to %s", target);
}

static struct saving saving_of(const struct sandbox *sandbox, bool compress)
{
	return (struct saving){ sandbox->qemu, sandbox->image, sandbox->disk.files, compress };
}

/* Runs a task that trims, and flushes what it leaves. */
static bool run_trimming(struct sandbox *sandbox, const char *task, bool last, struct err *err)
{
	struct process_spec spec = task_spec(STRINGS(task), true);
	AUTO(buf_release) struct buf ranges = { 0 };

	if (!machine_flush_disk(sandbox->machine, err))
		return false;
	live_disk_add_used_ranges(&sandbox->disk, &ranges);
	spec.pipe_stdin = ranges.len > 0;
	spec.make_room = last;
	return task_run(sandbox_spawn(sandbox, &spec, err), ranges.data, ranges.len, NULL, err) &&
	       machine_flush_disk(sandbox->machine, err);
}

/* A guest that is out of processes makes room when it refuses the task. */
static bool run_last_trimming(struct sandbox *sandbox, const char *task, struct err *err)
{
	/* The task's own limit is long, for a guest that has much to write. */
	if (!sandbox_ping_or_give_up(sandbox, err) || !link_check(sandbox->machine->link, err))
		return false;

	int64_t deadline = now_ms() + ROOM_WAIT_MS;

	while (!run_trimming(sandbox, task, true, err)) {
		if ((err->sys_errno != EAGAIN && err->sys_errno != ENOMEM) || !ms_until(deadline))
			return false;
		poll(NULL, 0, ROOM_POLL_MS);
	}
	return true;
}

bool sandbox_shut_down(struct sandbox *sandbox, struct err *err)
{
	struct machine *machine = sandbox->machine;
	bool down = machine->facts.own_init
			    ? run_last_trimming(sandbox, "trim", err) &&
				      own_init_stop(machine, sandbox->options.boot_timeout_ms, err)
			    : run_last_trimming(sandbox, "shutdown", err) &&
				      machine_pause(machine, err);

	return down || err_wrap(err, "cannot shut the guest down");
}

bool sandbox_finish(struct sandbox *sandbox, const char *path, struct err *err)
{
	struct saving saving = saving_of(sandbox, false);

	return sandbox_shut_down(sandbox, err) && write_layer(path, &saving, err);
}

bool sandbox_finish_whole(struct sandbox *sandbox, const char *path, struct err *err)
{
	AUTO(close) int out = create_file(path, err);

	return out >= 0 && sandbox_shut_down(sandbox, err) &&
	       merge_into(&(struct merge){ sandbox->qemu, sandbox->disk.files, 0 }, out, err);
}

bool sandbox_save_at_end(struct sandbox *sandbox, const char *target, bool compress,
			 struct err *err)
{
	if (!sandbox_shut_down(sandbox, err))
		return false;
	if (write_save(saving_of(sandbox, compress), target, true, err))
		return true;

	/* The disk ends with this VM, so there is no trying again. */
	AUTO(free) char *spare = xasprintf("%s-%08x", target, randombytes_random());

	if ((err->kind == ERR_CONFLICT || err->sys_errno == EINVAL) &&
	    write_save(saving_of(sandbox, compress), spare, false, &(struct err){ 0 }))
		err_hint(err, "the disk is saved to %s instead", spare);
	return false;
}

static bool save_running(struct sandbox *sandbox, const char *target, bool compress,
			 struct err *err)
{
	AUTO(free) char *pin = pinned_image_dir(sandbox->options.home);
	bool replaces_own_image = streq(sandbox->image->dir, target);

	/* The VM has its layers open, but a fork would look for them by name. */
	if (replaces_own_image && !pin_create(sandbox->image, pin, err))
		return false;
	if (!run_trimming(sandbox, "trim", false, err) ||
	    !live_disk_freeze(&sandbox->disk, sandbox->machine, &(uint64_t){ 0 }, err))
		return err_wrap(err, "cannot save to %s", target);

	struct saving saving = saving_of(sandbox, compress);
	struct err failure;

	saving.layers.count--;
	if (!write_save(saving, target, replaces_own_image, err))
		return false;
	if (!live_disk_shorten(&sandbox->disk, sandbox->machine, sandbox->qemu, &failure))
		report_warning("after the save: %s", failure.message);
	report_event("saved to %s", target);
	return true;
}

bool sandbox_save(struct sandbox *sandbox, const char *target, bool compress, struct err *err)
{
	pthread_mutex_lock(&sandbox->history_lock);
	bool saved =
		sandbox_check_current(sandbox, err) && save_running(sandbox, target, compress, err);
	pthread_mutex_unlock(&sandbox->history_lock);
	return saved;
}

bool save_stopped_sandbox(const struct store *store, const char *home, const char *target,
			  bool compress, struct err *err)
{
	AUTO(free) char *pin = pinned_image_dir(home);
	AUTO(free) char *dir = disk_dir(home);
	AUTO(image_close) struct image *image = pin_open(pin, err);
	AUTO(qemu_install_free) struct qemu_install *qemu =
		image ? qemu_install_find(store, image->arch, err) : NULL;
	AUTO(live_disk_release) struct live_disk disk = { 0 };

	return qemu && live_disk_open_image(&disk, image, err) &&
	       live_disk_add_dir(&disk, dir, err) &&
	       write_save((struct saving){ qemu, image, disk.files, compress }, target, false, err);
}
