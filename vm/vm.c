/* A sandbox's start and end. */
#include "vm/vm_private.h"

#include <sys/resource.h>

#include "image/quicksand/published.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/stock.h"
#include "util/text.h"
#include "vm/desktop/display.h"
#include "vm/guest/agent_blob.h"
#include "vm/net/ports/spec.h"
#include "vm/qemu/accel_failure.h"

#define WANTED_DESCRIPTORS 10240 /* the most that macOS grants */
#define HARDWARE_BOOT_TIMEOUT_MS 60000
#define EMULATED_BOOT_TIMEOUT_MS 300000

static struct vm *sandbox_new(const struct vm_options *options)
{
	struct vm *vm = xmalloc(sizeof(*vm));

	*vm = (struct vm){
		.options = *options,
		.events = { vm_accept, vm_note_loss, vm },
		.failed = { -1, -1 },
		.only_prepares = options->needs,
		.warm_lock = -1,
	};
	pthread_rwlock_init(&vm->machine_lock, NULL);
	pthread_mutex_init(&vm->history_lock, NULL);
	pthread_mutex_init(&vm->grants_lock, NULL);
	monitor_init(&vm->monitor);
	vm_open_queue(vm);
	return vm;
}

bool vm_check_options(const struct vm_options *options, struct err *err)
{
	struct network_options unbound = options->network;
	struct port_spec port;

	/* The sandbox that this one is to replace may hold the ports. */
	for (; unbound.published && *unbound.published; unbound.published++)
		if (!port_spec_publish(*unbound.published, &port, err))
			return false;

	AUTO(mount_grants_release) struct mount_grants grants = { 0 };
	AUTO(mounts_free) struct mounts *mounts =
		mount_grants_read(&grants, &options->mounts, false, err)
			? mounts_open(&grants, false, err)
			: NULL;
	AUTO(network_destroy) struct network *network =
		mounts ? network_create(&unbound, err) : NULL;

	return network && network_judge_mounts(network, NULL, &grants, err);
}

static struct image *open_image(const struct store *store, const struct vm_options *options,
				struct err *err)
{
	return options->make_image
		       ? options->make_image(store, options, err)
		       : image_set_init(image_open(store, options->image, err), options->init);
}

static bool find_parts(struct vm *vm, struct err *err)
{
	struct vm_options *options = &vm->options;

	if (!os_pipe(vm->failed))
		return err_sys(err, errno, "cannot start the sandbox");
	if (!vm_open_grants(vm, err))
		return false;

	/* Or an export could choose emulation, by another CPU or by a kernel that fails. */
	if (options->is_imported && options->accel == ACCEL_AUTO)
		options->accel = accel_of_host();
	if (!store_open(&vm->store, &options->store, err) ||
	    !agent_blob_check(store_arch(&vm->store), err) ||
	    !(vm->image = open_image(&vm->store, options, err)) ||
	    !agent_blob_check(vm->image->arch, err) ||
	    !(vm->qemu = qemu_install_find(&vm->store, vm->image->arch, err)) ||
	    !accel_choose(&options->accel, vm->image->arch, vm->qemu, NULL, err))
		return false;
	vm->hardware = (struct hardware){
		.arch = vm->image->arch,
		.machine_version = vm->qemu->version,
		.cpus = options->cpus,
		.memory_mib = options->memory_mib,
		.nic = options->network.nic,
	};
	if (!options->display && !published_wants_display(vm->image))
		return true;
	vm->hardware.display = display_choose(vm->qemu, vm->image->arch, err);
	return vm->hardware.display;
}

static bool boot_with(struct vm *vm, enum accel accel, const struct vm_options *asked,
		      struct err *err)
{
	int64_t usual_ms =
		accel_is_emulated(accel) ? EMULATED_BOOT_TIMEOUT_MS : HARDWARE_BOOT_TIMEOUT_MS;

	vm->hardware.accel = vm->options.accel = accel;
	vm->options.boot_timeout_ms = asked->boot_timeout_ms ? asked->boot_timeout_ms : usual_ms;
	return vm_boot(vm, err);
}

static bool fall_back(struct vm *vm, const struct vm_options *asked, const char *note,
		      const struct err *failure)
{
	const char *hardware = accel_name(vm->options.accel);
	AUTO(free) char *reason = accel_failure_describe(vm->options.accel, failure);

	report_debug("%s; trying emulation", reason);
	vm_forget_failure(vm);

	/* If this fails too, the accelerator is not at fault. */
	if (!boot_with(vm, accel_emulation(vm->image->arch, vm->qemu), asked, &(struct err){ 0 }))
		return false;
	accel_failure_write(note, reason);
	report_warning("%s. Until this host restarts, %s runs under emulation, which is slower and "
		       "less well isolated. To try again, use --accel %s",
		       reason, vm->image->label, hardware);
	return true;
}

/* Emulation is the weaker barrier, so no program in the guest may bring a fallback about. */
static bool boot(struct vm *vm, const struct vm_options *asked, struct err *err)
{
	enum accel chosen = vm->options.accel;

	if (accel_is_emulated(chosen))
		return boot_with(vm, chosen, asked, err);

	bool may_fall_back = asked->accel == ACCEL_AUTO && !asked->is_imported;
	AUTO(free) char *note = accel_failure_path(&vm->store, vm->qemu, vm->image);
	AUTO(free) char *earlier = may_fall_back ? accel_failure_read(note) : NULL;

	/* The checkpoint may be from before that failure, and then needs the hardware. */
	if (earlier && asked->checkpoint && boot_with(vm, chosen, asked, err))
		return true;
	if (earlier) {
		report_debug("using emulation, since %s", earlier);
		return boot_with(vm, accel_emulation(vm->image->arch, vm->qemu), asked, err);
	}
	if (boot_with(vm, chosen, asked, err)) {
		unlink(note);
		return true;
	}
	if (vm->kernel_failed && asked->is_imported)
		return err_hint(err, "an imported sandbox never falls back to emulation by itself; "
				     "to allow that, give it --accel tcg");
	return may_fall_back && vm->kernel_failed && fall_back(vm, asked, note, err);
}

static void describe(struct vm *vm)
{
	vm->info = (struct vm_info){
		.name = vm->options.name,
		.store = &vm->store,
		.image = vm->image,
		.network = vm->network,
		.accelerator = accel_family(vm->hardware.accel),
		.shell = vm->machine->facts.has_bash ? "/bin/bash" : "/bin/sh",
		.warm_dir = vm->warm_dir,
		.env = &vm->env,
	};
}

static void note_needs(const struct vm *vm, struct owner_needs *needs)
{
	const char *ca = given_or_env(vm->options.network.upstream_ca, "ESQ_UPSTREAM_CA");

	needs->qemu = xstrdup(vm->qemu->program);
	strlist_printf(&needs->readable, "%s/qemu", vm->store.cache);
	strlist_printf(&needs->readable, "%s/wheels", vm->store.cache);
	strlist_add_all(&needs->readable, STRINGS(vm->qemu->img_program));
	strlist_add_all(&needs->readable, STRINGS(vm->warm_dir));
	strlist_add_all(&needs->readable, STRINGS(ca));
	if (vm->warm_dir && vm->qemu->version < FIRST_QEMU_WITH_READ_ONLY_RAM)
		needs->rewritten = path_join(vm->warm_dir, MEMORY_FILE);
	needs->kvm = !accel_is_emulated(vm->hardware.accel);
}

/* Each command and connection takes several, and the usual soft limit is 1,024 or 256. */
static void allow_more_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= WANTED_DESCRIPTORS)
		return;
	limit.rlim_cur = MIN(limit.rlim_max, WANTED_DESCRIPTORS);
	setrlimit(RLIMIT_NOFILE, &limit);
}

struct vm *vm_start(const struct vm_options *options, struct err *err)
{
	AUTO(vm_stop) struct vm *vm = sandbox_new(options);
	int64_t began = now_ms();

	allow_more_descriptors();
	if (!find_parts(vm, err))
		return NULL;
	report_debug("found the image and QEMU after %d ms", (int)(now_ms() - began));
	if (!boot(vm, options, err))
		return NULL;
	report_debug("the guest answered after %d ms", (int)(now_ms() - began));
	if (options->needs) {
		note_needs(vm, options->needs);
		return take_ptr(&vm);
	}
	describe(vm);
	if (!vm_choose_defaults(vm, err) || !vm_attach(vm, err))
		return NULL;
	vm_start_giving_back(vm);
	report_debug("ready after %d ms", (int)(now_ms() - began));
	return take_ptr(&vm);
}

struct ready_vm *vm_make_ready(const struct vm_options *options, const char *rehearsal,
			       struct err *err)
{
	AUTO(vm_stop) struct vm *vm = sandbox_new(options);
	AUTO(ready_plan_release) struct ready_plan plan = { 0 };

	vm->only_prepares = true;
	allow_more_descriptors();
	if (!find_parts(vm, err) || !boot(vm, options, err) ||
	    !live_disk_open_image(&vm->disk, vm->image, err) ||
	    !vm_plan_ready(vm, options->checkpoint ? options->checkpoint : vm->warm_dir, &plan,
			   err))
		return NULL;
	plan.rehearsal = rehearsal;
	return ready_vm_make(&plan, err);
}

void vm_stop(struct vm *vm)
{
	if (!vm)
		return;
	stock_free(vm->ready_reverts);
	vm_stop_giving_back(vm);
	vm_drop_listeners(vm);
	network_destroy(vm->network);
	machine_free(vm->machine);
	mounts_free(vm->mounts);
	vm_await_old_machine(vm);
	live_disk_release(&vm->disk);
	free(vm->default_cwd);
	free(vm->warm_dir);
	close_fd(&vm->warm_lock);
	free(vm->reference);
	qemu_install_free(vm->qemu);
	image_close(vm->image);
	store_close(&vm->store);
	strlist_release(&vm->env);
	close_fd(&vm->failed[0]);
	close_fd(&vm->failed[1]);
	monitor_destroy(&vm->monitor);
	pthread_mutex_destroy(&vm->history_lock);
	pthread_mutex_destroy(&vm->grants_lock);
	pthread_rwlock_destroy(&vm->machine_lock);
	free(vm);
}
