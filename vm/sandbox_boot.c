/* Gives a new sandbox its machine: from the warm snapshot if it can, else by a boot. */
#include <fcntl.h>

#include "image/qcow2.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/sandbox_private.h"
#include "vm/warm.h"

#define DEFAULT_DISK_BYTES ((uint64_t)32 * GIB)
#define DEFAULT_HOST_NAME "esq"

/* A snapshot that has not answered by then is taken to be broken. */
#define RESTORE_TIMEOUT_MS 30000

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

static bool open_disk(struct sandbox *sandbox, const char *warm_layer, uint64_t bytes,
		      struct err *err)
{
	fdlist_close(&sandbox->disk);
	if (!fdlist_open(&sandbox->disk, strlist_vector(&sandbox->image->layers), err) ||
	    !fdlist_open(&sandbox->disk, STRINGS(warm_layer), err) ||
	    !make_dirs(sandbox->store.cache, err))
		return false;

	/* With no name, the layer is gone however esq ends. */
	int top = os_unnamed_file(sandbox->store.cache);

	if (top < 0)
		return err_sys(err, errno, "cannot make the VM's disk in %s", sandbox->store.cache);
	fdlist_add(&sandbox->disk, top);
	return qcow2_create(top, bytes, err);
}

static struct machine_spec spec_for(struct sandbox *sandbox, int64_t timeout_ms)
{
	return (struct machine_spec){
		.qemu = sandbox->qemu,
		.hardware = &sandbox->hardware,
		.disk = &sandbox->disk,
		.host_name = DEFAULT_HOST_NAME,
		.events = &sandbox->events,
		.deadline = now_ms() + timeout_ms,
	};
}

static bool boot_cold(struct sandbox *sandbox, uint64_t disk_bytes, struct err *err)
{
	const char *path = sandbox->options.scratch_disk;
	struct machine_spec spec = spec_for(sandbox, sandbox->options.boot_timeout_ms);
	AUTO(fdlist_close) struct fdlist scratch = { 0 };
	AUTO(close) int memory = os_memory_file();

	if (memory < 0)
		return err_sys(err, errno, "cannot make the guest's memory");
	fdlist_add(&scratch, open(path, O_RDWR | O_CLOEXEC));
	if (scratch.fds[0] < 0)
		return err_sys(err, errno, "cannot open %s", path);
	spec.scratch_disk = &scratch;
	return open_disk(sandbox, NULL, disk_bytes, err) &&
	       (sandbox->machine = machine_boot(&spec, sandbox->image, memory, err));
}

static bool restore(struct sandbox *sandbox, const struct warm *warm, uint64_t disk_bytes,
		    struct err *err)
{
	const struct machine_spec spec = spec_for(sandbox, RESTORE_TIMEOUT_MS);
	AUTO(close) int memory = open(warm->memory, O_RDONLY | O_CLOEXEC);

	if (memory < 0)
		return err_sys(err, errno, "cannot open %s", warm->memory);
	return open_disk(sandbox, warm->layer, disk_bytes, err) &&
	       (sandbox->machine = machine_restore(&spec, memory, &warm->state, err));
}

/* A machine that failed to start may have been reported lost. */
static void forget_failure(struct sandbox *sandbox)
{
	char byte;

	while (wait_fd(sandbox->failed[0], POLLIN, now_ms()) &&
	       read(sandbox->failed[0], &byte, 1) > 0)
		;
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
		forget_failure(sandbox);
		if (!warm_discard(warm, err))
			return false;
	}
}

bool sandbox_boot(struct sandbox *sandbox, struct err *err)
{
	uint64_t disk_bytes;

	if (!choose_disk_size(sandbox, &disk_bytes, err))
		return false;
	if (sandbox->options.scratch_disk)
		return boot_cold(sandbox, disk_bytes, err);
	return start_warm(sandbox, disk_bytes, err);
}
