/* Putting a checkpoint's machine in the place of a sandbox's own. */
#include "util/files.h"
#include "util/report.h"
#include "vm/history.h"
#include "vm/vm_private.h"

static void successor_free(struct successor *next)
{
	if (!next)
		return;
	machine_free(next->machine);
	mounts_free(next->mounts);
	live_disk_release(&next->disk);
	checkpoint_close(next->checkpoint);
	free(next);
}
DEFINE_AUTO(successor_free, struct successor *)

static const cJSON *machine_of(const struct successor *next)
{
	return json_get(next->checkpoint->record, "machine");
}

static bool offer_disk(const struct successor *next, struct err *err)
{
	const char *name = next->sandbox->options.name;
	int64_t version;

	if (!json_int(json_get(machine_of(next), "qemuVersion"), 0, INT32_MAX, &version) ||
	    version == next->sandbox->qemu->version)
		err_wrap(err, "cannot load the checkpoint's memory");
	else
		err_wrap(err, "cannot load the checkpoint's memory, which QEMU %d.%d wrote",
			 (int)version / 100, (int)version % 100);
	return name &&
	       err_hint(err, "its files are safe; get them with: esq revert --disk-only %s %s",
			name, path_name(next->checkpoint->dir));
}

static bool start_machine(struct successor *next, struct err *err)
{
	struct machine_spec spec = sandbox_machine_spec(next->sandbox, RESTORE_TIMEOUT_MS);
	AUTO(free) char *path = path_join(next->checkpoint->dir, CHECKPOINT_MOUNTS);
	AUTO(buf_release) struct buf state = { 0 };

	next->hardware = next->sandbox->hardware;
	spec.hardware = &next->hardware;
	spec.disk = &next->disk.files;
	return checkpoint_check_memory(next->checkpoint, err) &&
	       hardware_adopt(&next->hardware, machine_of(next), err) &&
	       read_file(path, CHECKPOINT_MOUNTS_MAX, &state, err) &&
	       (next->mounts = mounts_load(&state, next->sandbox->mounts, err)) &&
	       (next->machine = machine_restore(&spec, next->checkpoint->dir, err));
}

/* The new disk replaces the old only after this, so a checkpoint that fails to load costs nothing.
 */
static bool build_disk_and_start(const char *staging, void *context, struct err *err)
{
	struct successor *next = context;

	return checkpoint_fill_disk(next->checkpoint, staging, err) &&
	       live_disk_share_image(&next->disk, &next->sandbox->disk, err) &&
	       live_disk_add_dir(&next->disk, staging, err) &&
	       (start_machine(next, err) || offer_disk(next, err));
}

static void *end_old_machine(void *machine)
{
	machine_free(machine);
	return NULL;
}

void sandbox_await_old_machine(struct sandbox *sandbox)
{
	if (sandbox->old_machine_thread)
		pthread_join(*sandbox->old_machine_thread, NULL);
	free(take_ptr(&sandbox->old_machine_thread));
}

/* A large VM takes longer to end than a new one to start, so nobody waits for it. */
static void retire(struct sandbox *sandbox, struct machine *machine)
{
	if (!machine)
		return;
	link_free(take_ptr(&machine->link));
	sandbox_await_old_machine(sandbox);
	sandbox->old_machine_thread = xmalloc(sizeof(*sandbox->old_machine_thread));
	if (thread_create(sandbox->old_machine_thread, end_old_machine, machine,
			  &(struct err){ 0 }))
		return;
	free(take_ptr(&sandbox->old_machine_thread));
	end_old_machine(machine);
}

#define SWAP(a, b) \
	do { \
		__typeof__(a) swapped_ = (a); \
		(a) = (b); \
		(b) = swapped_; \
	} while (0)

static void succeed(struct sandbox *sandbox, struct successor *next)
{
	pthread_rwlock_wrlock(&sandbox->machine_lock);
	SWAP(sandbox->machine, next->machine);
	SWAP(sandbox->mounts, next->mounts);
	pthread_rwlock_unlock(&sandbox->machine_lock);
	SWAP(sandbox->disk, next->disk);
	sandbox->hardware = next->hardware;
	free(sandbox->reference);
	sandbox->reference = xstrdup(next->checkpoint->dir);
	retire(sandbox, take_ptr(&next->machine));
}

/* Its guest runs, but gets no answer from the mounts or the network yet. */
static struct successor *prepare(struct sandbox *sandbox, const char *tag, struct err *err)
{
	AUTO(successor_free) struct successor *next = xcalloc(1, sizeof(*next));
	AUTO(free) char *dir = disk_dir(sandbox->options.home);

	next->sandbox = sandbox;
	next->checkpoint = checkpoint_open(sandbox->options.home, tag, err);
	if (!next->checkpoint || !store_replace(dir, build_disk_and_start, next, err))
		return NULL;
	live_disk_moved(&next->disk, dir);
	return take_ptr(&next);
}

static bool take_over(struct sandbox *sandbox, struct successor *next, struct err *err)
{
	succeed(sandbox, next);

	/* Two machines must not share the mounts. */
	mounts_free(take_ptr(&next->mounts));
	return sandbox_load_reads(sandbox, sandbox->mounts, err) &&
	       mounts_go_on(sandbox->mounts, sandbox->machine->files_port, err);
}

bool sandbox_load_checkpoint(struct sandbox *sandbox, const char *tag, struct err *err)
{
	AUTO(successor_free) struct successor *next = prepare(sandbox, tag, err);

	return next && take_over(sandbox, next, err);
}

/* The host's files may have changed since the grants were last judged. */
static bool judge_grants(struct sandbox *sandbox, struct err *err)
{
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };

	mounts_copy_grants(sandbox->mounts, &mounts);
	return network_judge_mounts(sandbox->network, NULL, &mounts, err);
}

bool sandbox_prepare_revert(struct sandbox *sandbox, const char *tag, struct err *err)
{
	pthread_mutex_lock(&sandbox->history_lock);
	pthread_mutex_lock(&sandbox->grants_lock);
	bool prepared =
		judge_grants(sandbox, err) && (sandbox->successor = prepare(sandbox, tag, err));
	pthread_mutex_unlock(&sandbox->grants_lock);
	pthread_mutex_unlock(&sandbox->history_lock);
	if (!prepared)
		sandbox_forget_failure(sandbox);
	return prepared;
}

bool sandbox_finish_revert(struct sandbox *sandbox, struct err *err)
{
	AUTO(successor_free) struct successor *next = take_ptr(&sandbox->successor);

	/* Without the guest's help, since it may be hung. */
	qmp_call(qemu_qmp(sandbox->machine->qemu), "stop", NULL, &(struct err){ 0 });

	bool has_mounts = take_over(sandbox, next, err);

	sandbox_forget_failure(sandbox);
	sandbox_drop_listeners(sandbox);
	report_event("reverted to the checkpoint '%s'", path_name(next->checkpoint->dir));
	sandbox_speed_up_mounts(sandbox);
	return has_mounts && network_attach(sandbox->network, sandbox, err);
}
