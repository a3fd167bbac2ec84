#include "vm/warm.h"

#include <fcntl.h>

#include "image/qcow2.h"
#include "image/reclaim.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/agent_blob.h"
#include "vm/guest_process.h"
#include "vm/qemu_args.h"
#include "vm/run.h"

#define WARM_FORMAT 1
#define WARM_LAYER "disk.qcow2"

struct build {
	const struct warm_spec *spec;
	bool done;
};

static struct short_text make_key(const struct warm_spec *spec)
{
	AUTO(strlist_release) struct strlist parts = { 0 };

	strlist_printf(&parts, "%d %s %s %s %llu", WARM_FORMAT, spec->image->id, spec->qemu->id,
		       short_digest(agent_blob, agent_blob_size).text,
		       (unsigned long long)spec->disk_bytes);
	qemu_args_add_hardware(&parts, spec->hardware);
	qemu_args_add_disk(&parts, 0, "");
	strlist_add_owned(&parts, qemu_args_kernel_line(spec->hardware));
	strlist_add_all(&parts, machine_modules);

	/* Even an emulated guest keeps time by the host's cycle counter, at the rate it measured.
	 */
	strlist_add_owned(&parts, os_cpu_identity());

	AUTO(free) char *text = strlist_join(&parts, "\n");

	return short_digest(text, strlen(text));
}

/* What is in the guest's page cache now costs no disk read after each restore. */
static bool warm_up(struct machine *machine, struct err *err)
{
	const struct process_spec shell = {
		.argv = STRINGS(machine->facts.has_bash ? "/bin/bash" : "/bin/sh", "-c",
				"env true"),
		.env = STRINGS("PATH=/usr/local/bin:/usr/bin:/bin", "LC_ALL=C.UTF-8"),
		.cwd = "/workspace",
		.timeout_ms = 30000,
		.max_output = MIB,
	};
	const struct process_spec sync = task_spec(STRINGS("sync"), false);
	struct process_result result;
	struct err ignored;

	/* An image need not have a shell. */
	process_run(guest_process_start(machine->link, &shell, NULL, &ignored),
		    &(struct run_io){ 0 }, &result, &ignored);
	return task_run(guest_process_start(machine->link, &sync, NULL, err), NULL, 0, NULL, err);
}

/* The driver then loads once, not after each restore. A failure is reported after the restore. */
static void raise_nic(struct machine *machine)
{
	const struct process_spec task = task_spec(STRINGS("raise-nic"), false);
	struct err ignored;

	task_run(guest_process_start(machine->link, &task, NULL, &ignored), NULL, 0, NULL,
		 &ignored);
}

static bool boot_and_pause(const struct warm_spec *spec, const struct fdlist *disk, int memory,
			   const char *staging, struct err *err)
{
	const struct machine_spec machine_spec = {
		.qemu = spec->qemu,
		.hardware = spec->hardware,
		.disk = disk,
		.deadline = now_ms() + spec->boot_timeout_ms,
	};
	int64_t began = now_ms();
	AUTO(machine_free) struct machine *machine =
		machine_boot(&machine_spec, spec->image, memory, true, err);

	if (!machine)
		return false;
	report_debug("booted in %d ms", (int)(now_ms() - began));
	if (spec->hardware->nic)
		raise_nic(machine);
	if (warm_up(machine, err) && machine_pause(machine, err) &&
	    machine_save_devices(machine, staging, err))
		return true;
	return qemu_explain(machine->qemu, err);
}

static bool write_files(const struct warm_spec *spec, const char *staging, int memory,
			struct err *err)
{
	AUTO(free) char *memory_path = path_join(staging, MEMORY_FILE);
	AUTO(close) int memory_file = create_file(memory_path, err);
	AUTO(cJSON_Delete) cJSON *description = cJSON_CreateObject();
	AUTO(free) char *path = path_join(staging, "snapshot.json");

	if (memory_file < 0 ||
	    !copy_sparse(memory, memory_file, spec->hardware->memory_mib * MIB, err))
		return false;
	json_add_int(description, "version", WARM_FORMAT);
	json_add_string(description, "image", spec->image->id);
	return json_write_file(path, description, err);
}

static bool build_snapshot(const char *staging, void *context, struct err *err)
{
	struct build *build = context;
	const struct warm_spec *spec = build->spec;
	AUTO(fdlist_close) struct fdlist disk = { 0 };
	AUTO(free) char *layer_path = path_join(staging, WARM_LAYER);

	/* The guest runs in anonymous memory: on a file, a full disk would crash QEMU. */
	AUTO(close) int memory = os_memory_file();

	if (memory < 0)
		return err_sys(err, errno, "cannot make the guest's memory");
	report_debug("no warm snapshot yet: booting %s", spec->image->label);
	if (!fdlist_open(&disk, strlist_vector(&spec->image->layers), err))
		return false;

	int layer = create_file(layer_path, err);

	fdlist_add(&disk, layer);
	build->done = layer >= 0 && qcow2_create(layer, spec->disk_bytes, err) &&
		      boot_and_pause(spec, &disk, memory, staging, err) &&
		      write_files(spec, staging, memory, err);
	return build->done;
}

struct warm *warm_open(const struct warm_spec *spec, struct err *err)
{
	AUTO(warm_close) struct warm *warm = xcalloc(1, sizeof(*warm));
	struct build build = { .spec = spec };

	warm->dir = xasprintf("%s/snapshots/%s", spec->store->cache, make_key(spec).text);
	warm->hold = store_ensure(warm->dir, build_snapshot, &build, err);
	if (warm->hold < 0)
		return NULL;
	warm->just_built = build.done;
	if (warm->just_built)
		reclaim_old_snapshots(spec->store);
	warm->layer = path_join(warm->dir, WARM_LAYER);
	return take_ptr(&warm);
}

bool warm_discard(const struct warm *warm, struct err *err)
{
	return store_remove(warm->dir, true, err);
}

void warm_close(struct warm *warm)
{
	if (!warm)
		return;
	close_fd(&warm->hold);
	free(warm->dir);
	free(warm->layer);
	free(warm);
}
