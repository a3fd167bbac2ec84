/* Putting a checkpoint's machine in the place of a sandbox's own. */
#include "util/files.h"
#include "util/report.h"
#include "util/stock.h"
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
	const char *name = next->vm->options.name;
	int64_t version;

	if (!json_int(json_get(machine_of(next), "qemuVersion"), 0, INT32_MAX, &version) ||
	    version == next->vm->qemu->version)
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
	struct machine_spec spec = vm_machine_spec(next->vm, RESTORE_TIMEOUT_MS);

	next->hardware = next->vm->hardware;
	spec.hardware = &next->hardware;
	spec.disk = &next->disk.files;
	return hardware_adopt(&next->hardware, machine_of(next), err) &&
	       (next->machine = machine_restore(&spec, next->checkpoint->dir, err));
}

/* The new disk replaces the old only after this, so a checkpoint that fails to load costs nothing.
 */
static bool build_disk_and_start(const char *staging, void *context, struct err *err)
{
	struct successor *next = context;

	return checkpoint_fill_disk(next->checkpoint, staging, err) &&
	       live_disk_share_image(&next->disk, &next->vm->disk, err) &&
	       live_disk_add_dir(&next->disk, staging, err) &&
	       (start_machine(next, err) || offer_disk(next, err));
}

static void *end_old_machine(void *machine)
{
	machine_free(machine);
	return NULL;
}

void vm_await_old_machine(struct vm *vm)
{
	if (vm->old_machine_thread)
		pthread_join(*vm->old_machine_thread, NULL);
	free(take_ptr(&vm->old_machine_thread));
}

/* A large VM takes longer to end than a new one to start, so nobody waits for it. */
static void retire(struct vm *vm, struct machine *machine)
{
	if (!machine)
		return;
	link_free(take_ptr(&machine->link));
	vm_await_old_machine(vm);
	vm->old_machine_thread = xmalloc(sizeof(*vm->old_machine_thread));
	if (thread_create(vm->old_machine_thread, end_old_machine, machine, &(struct err){ 0 }))
		return;
	free(take_ptr(&vm->old_machine_thread));
	end_old_machine(machine);
}

#define SWAP(a, b) \
	do { \
		__typeof__(a) swapped_ = (a); \
		(a) = (b); \
		(b) = swapped_; \
	} while (0)

static void succeed(struct vm *vm, struct successor *next)
{
	pthread_rwlock_wrlock(&vm->machine_lock);
	SWAP(vm->machine, next->machine);
	SWAP(vm->mounts, next->mounts);
	pthread_rwlock_unlock(&vm->machine_lock);
	SWAP(vm->disk, next->disk);
	vm->hardware = next->hardware;
	free(vm->reference);
	vm->reference = xstrdup(next->checkpoint->dir);
	retire(vm, take_ptr(&next->machine));
}

static bool load_mounts(struct successor *next, struct err *err)
{
	AUTO(free) char *path = path_join(next->checkpoint->dir, CHECKPOINT_MOUNTS);
	AUTO(buf_release) struct buf state = { 0 };

	return checkpoint_check_memory(next->checkpoint, err) &&
	       read_file(path, CHECKPOINT_MOUNTS_MAX, &state, err) &&
	       (next->mounts = mounts_load(&state, next->vm->mounts, err));
}

static bool take_ready(struct successor *next, struct ready_vm *ready, const char *tag)
{
	const struct machine_spec spec = vm_machine_spec(next->vm, RESTORE_TIMEOUT_MS);

	if (!ready || !ready_vm_wake(ready, tag, &spec, next->vm->options.home))
		return false;
	next->hardware = ready->hardware;
	ready_vm_hand_over(ready, &next->disk, &next->machine);
	return true;
}

/* Its guest runs, but gets no answer from the mounts or the network yet. ready may be NULL. */
static struct successor *prepare(struct vm *vm, const char *tag, struct ready_vm *ready,
				 struct err *err)
{
	AUTO(successor_free) struct successor *next = xcalloc(1, sizeof(*next));
	AUTO(free) char *dir = disk_dir(vm->options.home);

	next->vm = vm;
	next->checkpoint = checkpoint_open(vm->options.home, tag, err);
	if (!next->checkpoint || !(load_mounts(next, err) || offer_disk(next, err)))
		return NULL;
	if (take_ready(next, ready, tag))
		return take_ptr(&next);
	if (ready)
		vm_forget_failure(vm);
	if (!store_replace(dir, build_disk_and_start, next, err))
		return NULL;
	live_disk_moved(&next->disk, dir);
	return take_ptr(&next);
}

static bool take_over(struct vm *vm, struct successor *next, struct err *err)
{
	succeed(vm, next);

	/* Two machines must not share the mounts. */
	mounts_free(take_ptr(&next->mounts));
	if (!vm_load_reads(vm, vm->mounts, err) ||
	    !mounts_go_on(vm->mounts, vm->machine->files_port, err))
		return false;
	vm_steady_clock(vm, machine_of(next));
	return true;
}

bool vm_load_checkpoint(struct vm *vm, const char *tag, struct err *err)
{
	AUTO(successor_free) struct successor *next = prepare(vm, tag, vm->options.ready, err);

	return next && take_over(vm, next, err);
}

/* The host's files may have changed since the grants were last judged. */
static bool judge_grants(struct vm *vm, struct err *err)
{
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };

	mounts_copy_grants(vm->mounts, &mounts);
	return network_judge_mounts(vm->network, NULL, &mounts, err);
}

bool vm_prepare_revert(struct vm *vm, const char *tag, struct err *err)
{
	pthread_mutex_lock(&vm->history_lock);

	AUTO(ready_vm_free) struct ready_vm *ready =
		vm->ready_reverts ? stock_take(vm->ready_reverts, tag, true) : NULL;

	if (ready)
		ready_note_remove(ready->home);
	pthread_mutex_lock(&vm->grants_lock);
	bool prepared = judge_grants(vm, err) && (vm->successor = prepare(vm, tag, ready, err));
	pthread_mutex_unlock(&vm->grants_lock);
	pthread_mutex_unlock(&vm->history_lock);
	if (!prepared)
		vm_forget_failure(vm);
	return prepared;
}

bool vm_finish_revert(struct vm *vm, struct err *err)
{
	AUTO(successor_free) struct successor *next = take_ptr(&vm->successor);

	vm_stop_giving_back(vm);

	/* Without the guest's help, since it may be hung. */
	qmp_call(qemu_qmp(vm->machine->qemu), "stop", NULL, &(struct err){ 0 });

	bool has_mounts = take_over(vm, next, err);

	vm_forget_failure(vm);
	vm_drop_listeners(vm);
	report_event("reverted to the checkpoint '%s'", path_name(next->checkpoint->dir));
	vm_speed_up_mounts(vm);
	vm_start_giving_back(vm);
	return has_mounts && network_attach(vm->network, vm, err);
}
