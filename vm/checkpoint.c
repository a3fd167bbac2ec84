/* Taking and deleting a running sandbox's checkpoints. */
#include "image/layers.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/history.h"
#include "vm/vm_private.h"
#include "vm/snapshot/capture.h"

struct taking {
	struct sandbox *sandbox;
	char *parent;
	const char *staging;
	uint64_t new_layer_bytes;
	struct buf mounts;
};

static cJSON *describe_machine(const struct sandbox *sandbox)
{
	AUTO(free) char *host_cpu =
		accel_is_emulated(sandbox->hardware.accel) ? NULL : os_cpu_identity();

	return hardware_describe(&sandbox->hardware, sandbox->qemu->version, host_cpu);
}

static bool capture_paused(struct taking *taking, struct err *err)
{
	struct sandbox *sandbox = taking->sandbox;
	AUTO(free) char *parent_dir =
		taking->parent ? checkpoint_dir(sandbox->options.home, taking->parent, err) : NULL;
	struct capture_reference reference = { sandbox->reference, true };

	if (!reference.dir)
		reference =
			(struct capture_reference){ parent_dir ? parent_dir : sandbox->warm_dir };
	mounts_save(sandbox->mounts, &taking->mounts);
	return sandbox_save_reads(sandbox, taking->staging, err) &&
	       live_disk_freeze(&sandbox->disk, sandbox->machine, &taking->new_layer_bytes, err) &&
	       capture_machine(sandbox->machine, &reference, taking->staging, err);
}

static bool pause_and_capture(struct taking *taking, struct err *err)
{
	struct sandbox *sandbox = taking->sandbox;
	int64_t began = now_ms();
	struct err later;

	if (!mounts_park(sandbox->mounts, err))
		return false;

	bool paused = machine_pause(sandbox->machine, err);
	bool captured = paused && capture_paused(taking, err);
	bool resumed = paused && machine_resume(sandbox->machine, captured ? err : &later);

	mounts_resume(sandbox->mounts);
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
	const struct strlist *layers = &taking->sandbox->disk.paths;

	taking->staging = staging;
	if (!pause_and_capture(taking, err) || !write_mounts(taking, err))
		return false;
	for (size_t i = 0; i + 1 < layers->count; i++)
		if (!layers_add_frozen(staging, layers->items[i], err))
			return false;
	return checkpoint_finish(staging, taking->parent, taking->new_layer_bytes,
				 taking->sandbox->image->id, describe_machine(taking->sandbox),
				 err);
}

static bool take(struct sandbox *sandbox, const char *tag, struct err *err)
{
	const char *home = sandbox->options.home;
	AUTO(free) char *dir = checkpoint_new_dir(home, tag, err);
	struct taking taking = { sandbox };
	struct err failure;

	if (!dir || !disk_read_position(home, &taking.parent, err))
		return false;

	/* So that the disk alone has every file, should the memory ever fail to load. */
	if (!sandbox_task(sandbox, STRINGS("sync"), NULL, 0, NULL, &failure))
		report_warning("before the checkpoint '%s': %s", tag, failure.message);

	/* A revert brings back the layers as they were before the merge below. */
	if (live_disk_is_overgrown(&sandbox->disk) &&
	    !live_disk_shorten(&sandbox->disk, sandbox->machine, sandbox->qemu, &failure))
		report_warning("before the checkpoint '%s': %s", tag, failure.message);

	AUTO(close) int hold = store_ensure(dir, build_checkpoint, &taking, err);

	free(taking.parent);
	buf_release(&taking.mounts);
	if (hold < 0)
		return err_wrap(err, "cannot take the checkpoint '%s'", tag);
	free(sandbox->reference);
	sandbox->reference = take_ptr(&dir);

	/* The checkpoint stands, whatever becomes of these. */
	if (!disk_write_position(home, tag, &failure) ||
	    !live_disk_shorten(&sandbox->disk, sandbox->machine, sandbox->qemu, &failure))
		report_warning("after the checkpoint '%s': %s", tag, failure.message);
	report_event("took the checkpoint '%s'", tag);
	return true;
}

bool sandbox_checkpoint(struct sandbox *sandbox, const char *tag, struct err *err)
{
	pthread_mutex_lock(&sandbox->history_lock);
	bool taken = sandbox_check_current(sandbox, err) && take(sandbox, tag, err);
	pthread_mutex_unlock(&sandbox->history_lock);
	return taken;
}

bool sandbox_delete_checkpoint(struct sandbox *sandbox, const char *tag, struct err *err)
{
	pthread_mutex_lock(&sandbox->history_lock);
	if (sandbox->reference && streq(path_name(sandbox->reference), tag))
		free(take_ptr(&sandbox->reference));

	bool deleted = sandbox_check_current(sandbox, err) &&
		       checkpoint_delete(sandbox->options.home, tag, err);

	pthread_mutex_unlock(&sandbox->history_lock);
	return deleted;
}

bool sandbox_with_history(struct sandbox *sandbox, bool (*work)(void *context, struct err *err),
			  void *context, struct err *err)
{
	pthread_mutex_lock(&sandbox->history_lock);
	bool done = sandbox_check_current(sandbox, err) && work(context, err);
	pthread_mutex_unlock(&sandbox->history_lock);
	return done;
}
