#include "vm/snapshot/warm.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "image/qcow2.h"
#include "image/reclaim.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/desktop/display.h"
#include "vm/guest/agent_blob.h"
#include "vm/guest/guest_process.h"
#include "vm/guest/own_init.h"
#include "vm/guest/run.h"
#include "vm/net/network.h"
#include "vm/qemu/args.h"

#define WARM_FORMAT 1
#define MAX_KERNEL_FILE (512 * MIB)

struct build {
	const struct warm_spec *spec;
	bool done;
};

struct booting {
	struct machine_spec machine;
	const struct warm_spec *spec;
	const char *staging;
	int memory;
};

/* By content, since imported images, saves and pins all have copies of one kernel. */
static bool add_file_digest(struct strlist *parts, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf content = { 0 };

	if (!read_file(path, MAX_KERNEL_FILE, &content, err))
		return false;
	strlist_add(parts, short_digest(content.data, content.len).text);
	return true;
}

static char *find_dir(const struct warm_spec *spec, struct err *err)
{
	const struct agent_blob *agent = agent_blob_for(spec->image->arch);
	AUTO(strlist_release) struct strlist parts = { 0 };
	struct utsname host;

	if (!spec->kernel_only)
		strlist_add(&parts, spec->image->id);
	else if (!add_file_digest(&parts, spec->image->kernel, err) ||
		 !add_file_digest(&parts, spec->image->initrd, err))
		return NULL;
	strlist_printf(&parts, "%d %s %s %llu", WARM_FORMAT, spec->qemu->id,
		       short_digest(agent->data, agent->size).text,
		       (unsigned long long)spec->disk_bytes);
	if (!spec->kernel_only && spec->image->own_init)
		strlist_printf(&parts, "own init %lld", (long long)spec->boot_timeout_ms);
	if (!spec->kernel_only && spec->proxy)
		network_add_proxy_env(&parts);
	qemu_args_add_hardware(&parts, spec->hardware);
	qemu_args_add_disk(&parts, 0, "");
	strlist_add_owned(&parts, qemu_args_kernel_line(spec->hardware));
	strlist_add_all(&parts, machine_modules);

	/* Even an emulated guest keeps time by the host's cycle counter, at the rate it saw. */
	strlist_add_owned(&parts, os_cpu_identity());

	/* The host's kernel decides which of the CPU's features a guest gets. */
	if (!accel_is_emulated(spec->hardware->accel) && uname(&host) == 0)
		strlist_add(&parts, host.release);

	AUTO(free) char *text = strlist_join(&parts, "\n");

	return xasprintf("%s/snapshots/%s", spec->store->cache,
			 short_digest(text, strlen(text)).text);
}

/* What a login shell reads and runs in Debian. The profile itself might do anything. */
#define READ_PROFILE \
	"id; run-parts --help; cat /etc/profile /etc/profile.d/* /root/.profile /root/.bashrc"

/* What is in the guest's page cache now costs no disk read after each restore. */
static bool warm_up(struct machine *machine, struct err *err)
{
	const struct process_spec shell = {
		.argv = STRINGS(machine->facts.has_bash ? "/bin/bash" : "/bin/sh", "-c",
				"env true; " READ_PROFILE),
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

/* For work that only makes each restore quicker. */
static void try_task(struct machine *machine, const char *name)
{
	const struct process_spec task = task_spec(STRINGS(name), false);
	struct err ignored;

	task_run(guest_process_start(machine->link, &task, NULL, &ignored), NULL, 0, NULL,
		 &ignored);
}

static bool translates_in_parallel(const struct hardware *hardware)
{
	return hardware->accel == ACCEL_TCG_MULTI && hardware->cpus > 1 &&
	       sysconf(_SC_NPROCESSORS_ONLN) > 1;
}

/* Until a restore, the stores hold the image's own roots alone. */
static bool prepare_trust(struct machine *machine, struct err *err)
{
	const struct process_spec trust = task_spec(STRINGS("trust-ca", ""), false);

	return task_run(guest_process_start(machine->link, &trust, NULL, err), NULL, 0, NULL, err);
}

static bool start_own_init(struct machine *machine, const struct warm_spec *spec, struct err *err)
{
	AUTO(strlist_release) struct strlist variables = { 0 };

	report_note("starting the init of %s, once", spec->image->label);
	if (spec->proxy)
		network_add_proxy_env(&variables);
	return own_init_start(machine,
			      &(struct init_start){ &variables, spec->boot_timeout_ms, true }, err);
}

bool explain_failed_boot(const struct image *image, struct err *err)
{
	err_wrap(err, "cannot boot %s", image->label);
	return err->kind == ERR_TIMEOUT &&
	       err_hint(err, "allow more time with --boot-timeout, or watch the boot with --debug");
}

static bool pause_and_save(struct machine *machine, const char *staging, struct err *err)
{
	return (machine_pause(machine, err) && machine_save_devices(machine, staging, err)) ||
	       qemu_explain(machine->qemu, err);
}

static bool boot_kernel(struct booting *booting, struct err *err)
{
	booting->machine.leave_disk = true;
	booting->machine.deadline = now_ms() + booting->spec->boot_timeout_ms;

	AUTO(machine_free) struct machine *machine =
		machine_boot(&booting->machine, booting->spec->image, booting->memory, err);

	*booting->spec->kernel_failed = !machine;
	return machine && pause_and_save(machine, booting->staging, err);
}

static bool boot_image(const char *kernel_dir, void *context, struct err *err)
{
	struct booting *booting = context;

	booting->machine.own_init = booting->spec->image->own_init;
	booting->machine.no_file_server = true;
	booting->machine.proxy = booting->spec->proxy;
	booting->machine.deadline = now_ms() + booting->spec->boot_timeout_ms;

	AUTO(machine_free) struct machine *machine =
		machine_restore_into(&booting->machine, kernel_dir, booting->memory, err);

	/* The guest mounts the image's disk before it answers, and a disk can make that slow. */
	*booting->spec->kernel_failed = !machine && err->kind != ERR_TIMEOUT;
	if (!machine || (booting->spec->proxy && !prepare_trust(machine, err)))
		return false;
	if (booting->spec->hardware->nic)
		try_task(machine, "raise-nic");
	if (booting->spec->hardware->display)
		display_raise(machine, booting->spec->hardware->display, &(struct err){ 0 });
	if (booting->machine.own_init && !start_own_init(machine, booting->spec, err))
		return false;
	if (!warm_up(machine, err))
		return qemu_explain(machine->qemu, err);
	if (translates_in_parallel(booting->spec->hardware))
		try_task(machine, "rehearse");
	return pause_and_save(machine, booting->staging, err);
}

static bool boot(struct booting *booting, struct err *err)
{
	struct warm_spec kernel = *booting->spec;

	if (kernel.kernel_only)
		return boot_kernel(booting, err);
	kernel.kernel_only = true;
	return warm_use(&kernel, boot_image, booting, err) ||
	       explain_failed_boot(kernel.image, err);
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
	json_add_bool(description, "kernelOnly", spec->kernel_only);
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
	report_debug("no warm snapshot yet: booting %s%s",
		     spec->kernel_only ? "the kernel of " : "", spec->image->label);
	if (!spec->kernel_only && !fdlist_open(&disk, strlist_vector(&spec->image->layers), err))
		return false;

	int layer = create_file(layer_path, err);
	struct booting booting = { { spec->qemu, spec->hardware, &disk }, spec, staging, memory };

	fdlist_add(&disk, layer);
	build->done = layer >= 0 && qcow2_create(layer, spec->disk_bytes, err) &&
		      boot(&booting, err) && write_files(spec, staging, memory, err);
	return build->done;
}

/* A full disk, a slow boot and an init that fails are not the snapshot's fault. */
static bool may_be_broken(const struct warm_spec *spec, const struct err *err)
{
	return err->sys_errno != ENOSPC &&
	       !(spec->kernel_only && (err->kind == ERR_TIMEOUT || err->kind == ERR_CONFLICT));
}

bool warm_use(const struct warm_spec *spec, warm_restore_fn *restore, void *context,
	      struct err *err)
{
	AUTO(free) char *dir = find_dir(spec, err);
	struct build build = { .spec = spec };

	for (bool failed_before = false; dir; failed_before = true) {
		AUTO(close) int hold = store_ensure(dir, build_snapshot, &build, err);

		if (hold < 0)
			return false;
		if (build.done)
			reclaim_old_snapshots(spec->store, SNAPSHOTS_MAX_BYTES);
		if (restore(dir, context, err))
			return true;
		if (build.done || !may_be_broken(spec, err))
			return false;
		report_debug("the warm snapshot did not load: %s", err->message);

		/* Others share it. Whatever else fails a start twice will fail the build too. */
		if (failed_before && !store_renew(dir, build_snapshot, &build, err))
			return false;
	}
	return false;
}
