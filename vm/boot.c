/* Gives a new sandbox its machine: from the warm snapshot if it can, else by a boot. */
#include "image/checkpoint.h"
#include "image/layers.h"
#include "image/qcow2.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/snapshot/warm.h"
#include "vm/vm_private.h"

#define DEFAULT_DISK_BYTES ((uint64_t)32 * GIB)

static bool choose_disk_size(const struct vm *vm, uint64_t *bytes, struct err *err)
{
	uint64_t least = vm->image->disk_bytes;

	*bytes = vm->options.disk_mib * MIB;
	if (!*bytes)
		*bytes = MAX(least, DEFAULT_DISK_BYTES);
	if (*bytes >= least)
		return true;
	err_set(err, ERR_INVALID, "the disk cannot be smaller than that of %s, which has %s",
		vm->image->label, format_size(least).text);
	return err_hint(err, "use --disk-size %llu or more", (unsigned long long)(least / MIB));
}

struct new_disk {
	const char *warm_layer;
	uint64_t bytes;
};

static bool build_disk(const char *staging, void *context, struct err *err)
{
	const struct new_disk *disk = context;

	return disk_fill(staging, STRINGS(disk->warm_layer), disk->bytes, NULL, err);
}

static bool make_disk(struct vm *vm, struct new_disk disk, struct err *err)
{
	live_disk_release(&vm->disk);
	if (!live_disk_open_image(&vm->disk, vm->image, err))
		return false;
	if (!vm->options.home)
		return live_disk_add_unnamed(&vm->disk, disk.warm_layer, disk.bytes,
					     vm->store.cache, err);

	AUTO(free) char *dir = disk_dir(vm->options.home);

	return store_replace(dir, build_disk, &disk, err) && live_disk_add_dir(&vm->disk, dir, err);
}

struct starting {
	struct vm *vm;
	struct warm_spec warm;
};

static bool restore(const char *dir, void *context, struct err *err)
{
	const struct starting *starting = context;
	const struct warm_spec *warm = &starting->warm;
	struct vm *vm = starting->vm;
	struct ready_vm *ready = vm->options.ready;
	const struct machine_spec spec =
		vm_machine_spec(vm, warm->kernel_only ? warm->boot_timeout_ms : RESTORE_TIMEOUT_MS);
	AUTO(free) char *layer = path_join(dir, WARM_LAYER);

	if (vm->only_prepares) {
		vm->warm_dir = xstrdup(dir);
		return true;
	}
	if (ready_vm_wake(ready, dir, &spec, vm->options.home)) {
		live_disk_release(&vm->disk);
		ready_vm_hand_over(ready, &vm->disk, &vm->machine);
	} else {
		vm_forget_failure(vm);
		if (!warm->kernel_only &&
		    !make_disk(vm, (struct new_disk){ layer, warm->disk_bytes }, err))
			return false;
		if (!(vm->machine = machine_restore(&spec, dir, err)))
			return err_wrap(err, "cannot start the VM");
	}
	vm->warm_dir = xstrdup(dir);
	vm->warm_lock = store_lock_shared(dir, &(struct err){ 0 });
	vm->init_waits = warm->kernel_only;
	return true;
}

static bool start_warm(struct vm *vm, uint64_t disk_bytes, bool kernel_only, struct err *err)
{
	struct starting starting = {
		vm,
		{
			.store = &vm->store,
			.qemu = vm->qemu,
			.image = vm->image,
			.hardware = &vm->hardware,
			.disk_bytes = disk_bytes,
			.boot_timeout_ms = vm->options.boot_timeout_ms,
			.kernel_failed = &vm->kernel_failed,
			.kernel_only = kernel_only,
			.proxy = network_proxy(vm->network),
		},
	};

	return warm_use(&starting.warm, restore, &starting, err);
}

static bool open_kept_disk(struct vm *vm, const char *dir, uint64_t *bytes, struct err *err)
{
	struct live_disk *disk = &vm->disk;

	live_disk_release(disk);
	return live_disk_open_image(disk, vm->image, err) && live_disk_add_dir(disk, dir, err) &&
	       qcow2_inspect(disk->files.fds[disk->files.count - 1], bytes, err);
}

static bool boot_kept_disk(struct vm *vm, const char *dir, struct err *err)
{
	uint64_t bytes, wanted = vm->options.disk_mib * MIB;

	if (!open_kept_disk(vm, dir, &bytes, err))
		return false;
	live_disk_warn_of_damage(&vm->disk);

	/* A disk is as large as its top layer, and the agent grows the file system at each boot. */
	if (wanted > bytes) {
		AUTO(free) char *larger = layers_add_empty(dir, wanted, err);

		if (!larger || !open_kept_disk(vm, dir, &bytes, err))
			return false;
	}
	return start_warm(vm, bytes, true, err) || explain_failed_boot(vm->image, err);
}

bool vm_boot(struct vm *vm, struct err *err)
{
	const struct vm_options *options = &vm->options;
	AUTO(free) char *kept_disk = options->home ? disk_dir(options->home) : NULL;
	uint64_t disk_bytes;

	if (options->name)
		checkpoint_sweep(options->home);
	if (options->checkpoint && vm->only_prepares)
		return true;
	if (options->checkpoint)
		return live_disk_open_image(&vm->disk, vm->image, err) &&
		       vm_load_checkpoint(vm, options->checkpoint, err);
	if (kept_disk && path_exists(kept_disk))
		return boot_kept_disk(vm, kept_disk, err);
	if (!choose_disk_size(vm, &disk_bytes, err))
		return false;
	return start_warm(vm, disk_bytes, false, err);
}
