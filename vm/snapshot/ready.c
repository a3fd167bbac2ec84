#include "vm/snapshot/ready.h"

#include <poll.h>
#include <stdio.h>

#include "image/checkpoint.h"
#include "image/qcow2.h"
#include "mux/guest_network.h"
#include "mux/protocol.h"
#include "mux/record.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/guest/guest_process.h"
#include "vm/guest/run.h"
#include "vm/snapshot/warm.h"

/* A checkpoint's own processes run meanwhile, as they do while any restore is finished. */
#define BRIEF_REHEARSAL_MS 1000
#define REHEARSAL_MS 10000
#define LAST_ACT_MS 50

#define NOTE SPARE_PREFIX "vm"

void ready_note_write(const char *dir, const char *purpose)
{
	AUTO(free) char *path = path_join(dir, NOTE);

	write_file_atomic(path, purpose, strlen(purpose), 0600, &(struct err){ 0 });
}

char *ready_note_read(const char *dir)
{
	AUTO(free) char *path = path_join(dir, NOTE);
	AUTO(buf_release) struct buf purpose = { 0 };

	return read_file(path, KIB, &purpose, &(struct err){ 0 }) ? buf_detach(&purpose) : NULL;
}

void ready_note_remove(const char *dir)
{
	AUTO(free) char *path = path_join(dir, NOTE);

	unlink(path);
}

void ready_plan_release(struct ready_plan *plan)
{
	live_disk_release(&plan->image);
	free(plan->source);
}

static bool is_checkpoint(const struct ready_plan *plan)
{
	return plan->source[0] != '/';
}

static bool fill_from_checkpoint(struct ready_vm *ready, const struct ready_plan *plan,
				 const char *dir, struct err *err)
{
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		checkpoint_open(plan->home, plan->source, err);

	return checkpoint && checkpoint_check_memory(checkpoint, err) &&
	       hardware_adopt(&ready->hardware, json_get(checkpoint->record, "machine"), err) &&
	       checkpoint_fill_disk(checkpoint, dir, err);
}

static bool measure_layer(const char *path, uint64_t *bytes, struct err *err)
{
	AUTO(fdlist_close) struct fdlist layer = { 0 };

	return fdlist_open(&layer, STRINGS(path), err) && qcow2_inspect(layer.fds[0], bytes, err);
}

static bool make_disk(struct ready_vm *ready, const struct ready_plan *plan, struct err *err)
{
	AUTO(free) char *layer = path_join(plan->source, WARM_LAYER);
	uint64_t bytes = 0;

	if (!live_disk_share_image(&ready->disk, &plan->image, err) ||
	    (!is_checkpoint(plan) && !measure_layer(layer, &bytes, err)))
		return false;
	if (!plan->home)
		return live_disk_add_unnamed(&ready->disk, layer, bytes, plan->cache, err);

	AUTO(free) char *dir = disk_new_spare_dir(plan->home);

	ready->disk_name = xstrdup(path_name(dir));
	return make_dirs(dir, err) &&
	       (is_checkpoint(plan) ? fill_from_checkpoint(ready, plan, dir, err)
				    : disk_fill(dir, STRINGS(layer), bytes, NULL, err)) &&
	       sync_tree(dir, err) && live_disk_add_dir(&ready->disk, dir, err);
}

static bool trust(struct machine *machine, const char *ca, struct err *err)
{
	const struct process_spec task = task_spec(STRINGS("trust-ca", ca), false);

	machine->trusted_ca = xstrdup(ca);
	return task_run_with(guest_process_start(machine->link, &task, NULL, err),
			     (struct run_io){ .deadline = now_ms() + REHEARSAL_MS }, err);
}

/* Its end may wait for the file server, so its last act is to say that it is done. */
static bool hurry(const struct process_event *event, void *io, struct err *err)
{
	(void)event;
	(void)err;
	((struct run_io *)io)->deadline =
		MIN(((struct run_io *)io)->deadline, now_ms() + LAST_ACT_MS);
	return true;
}

/* QEMU keeps the translation of each program, so a script runs instead of the usual ones. */
static void rehearse_command(struct machine *machine, const char *script)
{
	const char *work = script ? script : "cat - /etc/hosts; env true";
	AUTO(free) char *whole = xasprintf("{ %s\n} >/dev/null 2>&1; echo", work);
	const struct process_spec shell = {
		.argv = STRINGS(machine->facts.has_bash ? "/bin/bash" : "/bin/sh", "-c", whole),
		.env = STRINGS("PATH=" GUEST_PATH, "LC_ALL=C.UTF-8"),
		.cwd = "/",
		.user = "root",
		.pipe_stdin = true,
		.timeout_ms = REHEARSAL_MS,
		.max_output = KIB,
	};
	struct run_io io = {
		"\n",
		1,
		.deadline = now_ms() + (script ? REHEARSAL_MS : BRIEF_REHEARSAL_MS),
		.on_output = hurry,
		.context = &io,
	};
	struct err ignored;

	process_run(guest_process_start(machine->link, &shell, NULL, &ignored), &io,
		    &(struct process_result){ 0 }, &ignored);
}

/* The link turns every connection away. */
static void rehearse_listening(struct machine *machine)
{
	AUTO(buf_release) struct buf service = { 0 };
	size_t start = record_begin(&service, RECORD_OPEN_LISTENER);
	AUTO(close) int stream = -1;

	record_add_number(&service, TAG_PORT, GUEST_PROXY_PORT);
	record_end(&service, start);
	if (link_open(machine->link, &service, NULL, &stream, 1, &(struct err){ 0 }))
		wait_fd(stream, POLLIN, now_ms() + BRIEF_REHEARSAL_MS);
}

static bool start_machine(struct ready_vm *ready, const struct ready_plan *plan, struct err *err)
{
	AUTO(free) char *dir = is_checkpoint(plan) ? checkpoint_dir(plan->home, plan->source, err)
						   : xstrdup(plan->source);
	struct machine_spec spec = plan->machine;

	spec.hardware = &ready->hardware;
	spec.disk = &ready->disk.files;
	spec.no_file_server = !is_checkpoint(plan);
	spec.keeps_host_name = true;
	spec.events = NULL;
	spec.deadline = now_ms() + RESTORE_TIMEOUT_MS;
	return dir && (ready->machine = machine_restore(&spec, dir, err));
}

struct ready_vm *ready_vm_make(const struct ready_plan *plan, struct err *err)
{
	AUTO(ready_vm_free) struct ready_vm *ready = xmalloc(sizeof(*ready));

	*ready = (struct ready_vm){ xstrdup(plan->source), NULL, plan->home,
				    .hardware = plan->hardware };

	/* Its processes would act on the world before anybody has asked for them. */
	if (hardware_is_online(&plan->hardware)) {
		err_set(err, ERR_INVALID, "a VM with a network card cannot be kept ready");
		return NULL;
	}
	if (!make_disk(ready, plan, err) || !start_machine(ready, plan, err) ||
	    (plan->ca && !trust(ready->machine, plan->ca, err)))
		return NULL;
	if (plan->machine.proxy)
		rehearse_listening(ready->machine);
	rehearse_command(ready->machine, plan->rehearsal);
	return machine_hold(ready->machine, err) ? take_ptr(&ready) : NULL;
}

/* The disk that it replaces gets its name, and goes with it. */
static bool install_disk(struct ready_vm *ready, struct err *err)
{
	AUTO(free) char *spare = path_join(ready->home, ready->disk_name);
	AUTO(free) char *dir = disk_dir(ready->home);
	struct err failure;

	if (path_exists(dir) ? !os_exchange(spare, dir) : rename(spare, dir) < 0)
		return err_sys(err, errno, "cannot replace %s", dir);
	live_disk_moved(&ready->disk, dir);

	/* There is no way back now. */
	if (!sync_path(ready->home, &failure))
		report_warning("%s", failure.message);
	return true;
}

bool ready_vm_wake(struct ready_vm *ready, const char *source, const struct machine_spec *spec,
		   const char *home)
{
	struct machine_spec own = *spec;
	struct err failure = { .message = "it is of another snapshot" };

	if (!ready || !ready->machine)
		return false;
	ready->home = home;
	own.hardware = &ready->hardware;
	if (streq(source, ready->source) && !home == !ready->disk_name &&
	    spec->durable == ready->machine->durable && !hardware_is_online(spec->hardware) &&
	    machine_wake(ready->machine, &own, &failure) &&
	    (!home || install_disk(ready, &failure))) {
		report_debug("took a ready VM");
		return true;
	}
	report_debug("cannot use the ready VM: %s", failure.message);
	machine_free(take_ptr(&ready->machine));
	return false;
}

void ready_vm_hand_over(struct ready_vm *ready, struct live_disk *disk, struct machine **machine)
{
	*disk = ready->disk;
	ready->disk = (struct live_disk){ 0 };
	*machine = take_ptr(&ready->machine);
}

void ready_vm_free(struct ready_vm *ready)
{
	if (!ready)
		return;

	AUTO(free) char *dir = ready->disk_name ? path_join(ready->home, ready->disk_name) : NULL;

	machine_free(ready->machine);
	live_disk_release(&ready->disk);
	if (dir)
		remove_tree(dir, &(struct err){ 0 });
	free(ready->disk_name);
	free(ready->source);
	free(ready);
}
