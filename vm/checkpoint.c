/* Taking and deleting a running sandbox's checkpoints. */
#include "image/layers.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/history.h"
#include "vm/snapshot/capture.h"
#include "vm/vm_private.h"

#define SYNC_AGAIN_AFTER_MS 100

struct taking {
	struct vm *vm;
	const char *tag;
	bool halts, has_halted;
	char *parent;
	const char *staging;
	struct capture *capture;
	uint64_t new_layer_bytes;
	struct buf mounts;
};

static cJSON *describe_machine(const struct vm *vm)
{
	AUTO(free) char *host_cpu =
		accel_is_emulated(vm->hardware.accel) ? NULL : os_cpu_identity();

	return hardware_describe(&vm->hardware, vm->qemu->version, host_cpu);
}

static struct capture *begin_capture(const struct taking *taking, struct err *err)
{
	struct vm *vm = taking->vm;
	AUTO(free) char *parent_dir =
		taking->parent ? checkpoint_dir(vm->options.home, taking->parent, err) : NULL;
	struct capture_reference reference = { vm->reference, true };

	if (!reference.dir)
		reference = (struct capture_reference){ parent_dir ? parent_dir : vm->warm_dir };
	return capture_begin(vm->machine, vm->hardware.arch, &reference, taking->staging, err);
}

static struct process *start_sync(struct vm *vm, struct err *err)
{
	const struct process_spec spec = task_spec(STRINGS("sync"), false);

	return vm_spawn(vm, &spec, err);
}

/* The guest syncs meanwhile, so that its disk alone has every file, should the memory not load. */
static bool prepare(struct taking *taking, struct err *err)
{
	struct err failure;
	struct process *sync = start_sync(taking->vm, &failure);
	int64_t began = now_ms();

	taking->capture = begin_capture(taking, err);

	bool is_stale = taking->capture && now_ms() - began > SYNC_AGAIN_AFTER_MS;

	if (!task_run(sync, NULL, 0, NULL, &failure) ||
	    (is_stale && !task_run(start_sync(taking->vm, &failure), NULL, 0, NULL, &failure)))
		report_warning("before the checkpoint '%s': %s", taking->tag, failure.message);
	return taking->capture;
}

static bool capture_paused(struct taking *taking, struct err *err)
{
	struct vm *vm = taking->vm;

	mounts_save(vm->mounts, &taking->mounts);
	return vm_save_reads(vm, taking->staging, err) &&
	       live_disk_freeze(&vm->disk, vm->machine, &taking->new_layer_bytes, err) &&
	       capture_finish(taking->capture, err);
}

static bool pause_and_capture(struct taking *taking, struct err *err)
{
	struct vm *vm = taking->vm;
	int64_t began = now_ms();
	struct err later;

	if (!mounts_park(vm->mounts, err))
		return false;

	bool paused = machine_pause(vm->machine, err);
	bool captured = paused && capture_paused(taking, err);

	if ((taking->has_halted = captured && taking->halts))
		return true;

	bool resumed = paused && machine_resume(vm->machine, captured ? err : &later);

	mounts_resume(vm->mounts);
	report_debug("the guest was paused for %d ms", (int)(now_ms() - began));
	return captured && resumed;
}

static bool write_mounts(const struct taking *taking, struct err *err)
{
	AUTO(free) char *path = path_join(taking->staging, CHECKPOINT_MOUNTS);

	return write_new_file(path, &taking->mounts, err);
}

static bool build_checkpoint(const char *staging, void *context, struct err *err)
{
	struct taking *taking = context;
	const struct strlist *layers = &taking->vm->disk.paths;

	taking->staging = staging;
	if (!prepare(taking, err) || !pause_and_capture(taking, err) || !write_mounts(taking, err))
		return false;
	for (size_t i = 0; i + 1 < layers->count; i++)
		if (!layers_add_frozen(staging, layers->items[i], err))
			return false;
	return checkpoint_finish(staging, taking->parent, taking->new_layer_bytes,
				 taking->vm->image->id, describe_machine(taking->vm), err);
}

void vm_go_on(struct vm *vm)
{
	machine_resume(vm->machine, &(struct err){ 0 });
	mounts_resume(vm->mounts);
}

static bool take(struct vm *vm, const char *tag, bool halts, struct err *err)
{
	const char *home = vm->options.home;
	AUTO(free) char *dir = checkpoint_new_dir(home, tag, err);
	struct taking taking = { vm, tag, halts };
	struct err failure;

	if (!dir || !disk_read_position(home, &taking.parent, err))
		return false;

	/* A revert brings back the layers as they were before the merge below. */
	if (live_disk_is_overgrown(&vm->disk) &&
	    !live_disk_shorten(&vm->disk, vm->machine, vm->qemu, &failure))
		report_warning("before the checkpoint '%s': %s", tag, failure.message);

	AUTO(close) int hold = store_ensure(dir, build_checkpoint, &taking, err);
	AUTO(capture_free) struct capture *capture = taking.capture;

	free(taking.parent);
	buf_release(&taking.mounts);
	if (hold < 0 && taking.has_halted)
		vm_go_on(vm);
	if (hold < 0)
		return err_wrap(err, "cannot take the checkpoint '%s'", tag);
	free(vm->reference);
	vm->reference = capture && capture_note_kept(capture) ? take_ptr(&dir) : NULL;

	/* The checkpoint stands, whatever becomes of these. */
	if (!disk_write_position(home, tag, &failure) ||
	    (!halts && !live_disk_shorten(&vm->disk, vm->machine, vm->qemu, &failure)))
		report_warning("after the checkpoint '%s': %s", tag, failure.message);
	report_event("took the checkpoint '%s'", tag);
	return true;
}

static bool take_in_turn(struct vm *vm, const char *tag, bool halts, struct err *err)
{
	pthread_mutex_lock(&vm->history_lock);
	bool taken = vm_check_current(vm, err) && take(vm, tag, halts, err);
	pthread_mutex_unlock(&vm->history_lock);
	return taken;
}

bool vm_checkpoint(struct vm *vm, const char *tag, struct err *err)
{
	return take_in_turn(vm, tag, false, err);
}

bool vm_halt_at_checkpoint(struct vm *vm, const char *tag, struct err *err)
{
	return take_in_turn(vm, tag, true, err);
}

bool vm_delete_checkpoint(struct vm *vm, const char *tag, struct err *err)
{
	pthread_mutex_lock(&vm->history_lock);
	if (vm->reference && streq(path_name(vm->reference), tag))
		free(take_ptr(&vm->reference));

	bool deleted = vm_check_current(vm, err) && checkpoint_delete(vm->options.home, tag, err);

	pthread_mutex_unlock(&vm->history_lock);
	return deleted;
}

bool vm_with_history(struct vm *vm, bool (*work)(void *context, struct err *err), void *context,
		     struct err *err)
{
	pthread_mutex_lock(&vm->history_lock);
	bool done = vm_check_current(vm, err) && work(context, err);
	pthread_mutex_unlock(&vm->history_lock);
	return done;
}
