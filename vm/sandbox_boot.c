/* Gives a new sandbox its machine: from the warm snapshot if it can, else by a boot. */
#include <fcntl.h>

#include "image/checkpoint.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/sandbox_private.h"
#include "vm/warm.h"

#define DEFAULT_DISK_BYTES ((uint64_t)32 * GIB)
#define DEFAULT_HOST_NAME "esq"

static bool choose_disk_size(const struct sandbox *sandbox, uint64_t *bytes, struct err *err)
{
	uint64_t least = sandbox->image->disk_bytes;

	*bytes = sandbox->options.disk_mib * MIB;
	if (!*bytes)
		*bytes = MAX(least, DEFAULT_DISK_BYTES);
	if (*bytes >= least)
		return true;
	err_set(err, ERR_INVALID, "the disk cannot be smaller than that of %s, which has %s",
		sandbox->image->label, format_size(least).text);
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

static bool make_disk(struct sandbox *sandbox, struct new_disk disk, struct err *err)
{
	live_disk_release(&sandbox->disk);
	if (!live_disk_open_image(&sandbox->disk, sandbox->image, err))
		return false;
	if (!sandbox->options.home)
		return live_disk_add_unnamed(&sandbox->disk, disk.warm_layer, disk.bytes,
					     sandbox->store.cache, err);

	AUTO(free) char *dir = disk_dir(sandbox->options.home);

	return store_replace(dir, build_disk, &disk, err) &&
	       live_disk_add_dir(&sandbox->disk, dir, err);
}

struct machine_spec sandbox_machine_spec(struct sandbox *sandbox, int64_t timeout_ms)
{
	const char *name = sandbox->options.name;

	return (struct machine_spec){
		.qemu = sandbox->qemu,
		.hardware = &sandbox->hardware,
		.disk = &sandbox->disk.files,
		.durable = name != NULL,
		.host_name = name ? name : DEFAULT_HOST_NAME,
		.events = &sandbox->events,
		.deadline = now_ms() + timeout_ms,
	};
}

static bool boot_cold(struct sandbox *sandbox, const struct fdlist *scratch_disk, struct err *err)
{
	const struct vm_options *options = &sandbox->options;
	struct machine_spec spec = sandbox_machine_spec(sandbox, options->boot_timeout_ms);
	AUTO(close) int memory =
		os_unnamed_file(options->home ? options->home : sandbox->store.cache);

	if (memory < 0)
		return err_sys(err, errno, "cannot make the guest's memory");
	spec.scratch_disk = scratch_disk;
	sandbox->machine = machine_boot(&spec, sandbox->image, memory, false, err);
	return sandbox->machine != NULL;
}

static bool boot_with_scratch_disk(struct sandbox *sandbox, uint64_t disk_bytes, struct err *err)
{
	const char *path = sandbox->options.scratch_disk;
	AUTO(fdlist_close) struct fdlist scratch = { 0 };

	fdlist_add(&scratch, open(path, O_RDWR | O_CLOEXEC));
	if (scratch.fds[0] < 0)
		return err_sys(err, errno, "cannot open %s", path);
	return make_disk(sandbox, (struct new_disk){ NULL, disk_bytes }, err) &&
	       boot_cold(sandbox, &scratch, err);
}

static bool restore(struct sandbox *sandbox, const struct warm *warm, uint64_t disk_bytes,
		    struct err *err)
{
	const struct machine_spec spec = sandbox_machine_spec(sandbox, RESTORE_TIMEOUT_MS);

	if (!make_disk(sandbox, (struct new_disk){ warm->layer, disk_bytes }, err) ||
	    !(sandbox->machine = machine_restore(&spec, warm->dir, err)))
		return false;
	sandbox->warm_dir = xstrdup(warm->dir);
	return true;
}

static bool start_warm(struct sandbox *sandbox, uint64_t disk_bytes, struct err *err)
{
	const struct warm_spec spec = {
		.store = &sandbox->store,
		.qemu = sandbox->qemu,
		.image = sandbox->image,
		.hardware = &sandbox->hardware,
		.disk_bytes = disk_bytes,
		.boot_timeout_ms = sandbox->options.boot_timeout_ms,
	};

	for (bool rebuilt = false;; rebuilt = true) {
		AUTO(warm_close) struct warm *warm = warm_open(&spec, err);

		if (!warm)
			return false;
		if (restore(sandbox, warm, disk_bytes, err))
			return true;
		if (rebuilt || warm->just_built || err->sys_errno == ENOSPC)
			return err_wrap(err, "cannot start the VM");
		report_debug("the warm snapshot did not load: %s", err->message);
		sandbox_forget_failure(sandbox);
		if (!warm_discard(warm, err))
			return false;
	}
}

bool sandbox_boot(struct sandbox *sandbox, struct err *err)
{
	const struct vm_options *options = &sandbox->options;
	AUTO(free) char *kept_disk = options->home ? disk_dir(options->home) : NULL;
	uint64_t disk_bytes;

	if (options->checkpoint)
		return live_disk_open_image(&sandbox->disk, sandbox->image, err) &&
		       sandbox_load_checkpoint(sandbox, options->checkpoint, err);
	if (kept_disk && path_exists(kept_disk))
		return live_disk_open_image(&sandbox->disk, sandbox->image, err) &&
		       live_disk_add_dir(&sandbox->disk, kept_disk, err) &&
		       boot_cold(sandbox, NULL, err);
	if (!choose_disk_size(sandbox, &disk_bytes, err))
		return false;
	if (options->scratch_disk)
		return boot_with_scratch_disk(sandbox, disk_bytes, err);
	return start_warm(sandbox, disk_bytes, err);
}
