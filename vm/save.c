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
#include "vm/snapshot/merge.h"
#include "vm/vm_private.h"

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

static struct saving saving_of(const struct vm *vm, bool compress)
{
	return (struct saving){ vm->qemu, vm->image, vm->disk.files, compress };
}

/* Runs a task that trims, and flushes what it leaves. */
static bool run_trimming(struct vm *vm, const char *task, bool last, struct err *err)
{
	struct process_spec spec = task_spec(STRINGS(task), true);
	AUTO(buf_release) struct buf ranges = { 0 };

	if (!machine_flush_disk(vm->machine, err))
		return false;
	live_disk_add_used_ranges(&vm->disk, &ranges);
	spec.pipe_stdin = ranges.len > 0;
	spec.make_room = last;
	return task_run(vm_spawn(vm, &spec, err), ranges.data, ranges.len, NULL, err) &&
	       machine_flush_disk(vm->machine, err);
}

/* A guest that is out of processes makes room when it refuses the task. */
static bool run_last_trimming(struct vm *vm, const char *task, struct err *err)
{
	/* The task's own limit is long, for a guest that has much to write. */
	if (!vm_ping_or_give_up(vm, err) || !link_check(vm->machine->link, err))
		return false;

	int64_t deadline = now_ms() + ROOM_WAIT_MS;

	while (!run_trimming(vm, task, true, err)) {
		if ((err->sys_errno != EAGAIN && err->sys_errno != ENOMEM) || !ms_until(deadline))
			return false;
		poll(NULL, 0, ROOM_POLL_MS);
	}
	return true;
}

bool vm_shut_down(struct vm *vm, struct err *err)
{
	vm_stop_giving_back(vm);

	struct machine *machine = vm->machine;
	bool down = machine->facts.own_init
			    ? run_last_trimming(vm, "trim", err) &&
				      own_init_stop(machine, vm->options.boot_timeout_ms, err)
			    : run_last_trimming(vm, "shutdown", err) && machine_pause(machine, err);

	return down || err_wrap(err, "cannot shut the guest down");
}

bool vm_finish(struct vm *vm, const char *path, struct err *err)
{
	struct saving saving = saving_of(vm, false);

	return vm_shut_down(vm, err) && write_layer(path, &saving, err);
}

bool vm_finish_whole(struct vm *vm, const char *path, struct err *err)
{
	AUTO(close) int out = create_file(path, err);

	return out >= 0 && vm_shut_down(vm, err) &&
	       merge_into(&(struct merge){ vm->qemu, vm->disk.files, 0 }, out, err);
}

bool vm_save_at_end(struct vm *vm, const char *target, bool compress, struct err *err)
{
	if (!vm_shut_down(vm, err))
		return false;
	if (write_save(saving_of(vm, compress), target, true, err))
		return true;

	/* The disk ends with this VM, so there is no trying again. */
	AUTO(free) char *spare = xasprintf("%s-%08x", target, randombytes_random());

	if ((err->kind == ERR_CONFLICT || err->sys_errno == EINVAL) &&
	    write_save(saving_of(vm, compress), spare, false, &(struct err){ 0 }))
		err_hint(err, "the disk is saved to %s instead", spare);
	return false;
}

static bool save_running(struct vm *vm, const char *target, bool compress, struct err *err)
{
	AUTO(free) char *pin = pinned_image_dir(vm->options.home);
	bool replaces_own_image = streq(vm->image->dir, target);

	if (!save_would_load(vm->image, &vm->store, err))
		return false;

	/* The VM has its layers open, but a fork would look for them by name. */
	if (replaces_own_image && !pin_create(vm->image, pin, err))
		return false;
	if (!run_trimming(vm, "trim", false, err) ||
	    !live_disk_freeze(&vm->disk, vm->machine, &(uint64_t){ 0 }, err))
		return err_wrap(err, "cannot save to %s", target);

	struct saving saving = saving_of(vm, compress);
	struct err failure;

	saving.layers.count--;
	if (!write_save(saving, target, replaces_own_image, err))
		return false;
	if (!live_disk_shorten(&vm->disk, vm->machine, vm->qemu, &failure))
		report_warning("after the save: %s", failure.message);
	report_event("saved to %s", target);
	return true;
}

bool vm_save(struct vm *vm, const char *target, bool compress, struct err *err)
{
	pthread_mutex_lock(&vm->history_lock);
	bool saved = vm_check_current(vm, err) && save_running(vm, target, compress, err);
	pthread_mutex_unlock(&vm->history_lock);
	return saved;
}

bool vm_freeze_disk(struct vm *vm, struct strlist *layers, struct err *err)
{
	pthread_mutex_lock(&vm->history_lock);
	bool frozen = run_trimming(vm, "trim", false, err) &&
		      live_disk_freeze(&vm->disk, vm->machine, &(uint64_t){ 0 }, err) &&
		      live_disk_shorten(&vm->disk, vm->machine, vm->qemu, err);

	for (size_t i = 0; i + 1 < vm->disk.paths.count; i++)
		strlist_add(layers, vm->disk.paths.items[i]);
	pthread_mutex_unlock(&vm->history_lock);
	return frozen;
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

	return qemu && save_would_load(image, store, err) &&
	       live_disk_open_image(&disk, image, err) && live_disk_add_dir(&disk, dir, err) &&
	       write_save((struct saving){ qemu, image, disk.files, compress }, target, false, err);
}
