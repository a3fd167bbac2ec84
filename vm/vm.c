/* A sandbox's start and end. */
#include "vm/vm_private.h"

#include <sys/resource.h>

#include "image/quicksand/published.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "vm/desktop/display.h"
#include "vm/guest/agent_blob.h"
#include "vm/net/ports/spec.h"

#define WANTED_DESCRIPTORS 10240 /* the most that macOS grants */
#define DEFAULT_CWD "/workspace"
#define HARDWARE_BOOT_TIMEOUT_MS 60000
#define EMULATED_BOOT_TIMEOUT_MS 300000

static struct sandbox *sandbox_new(const struct vm_options *options)
{
	struct sandbox *sandbox = xmalloc(sizeof(*sandbox));

	*sandbox = (struct sandbox){
		.options = *options,
		.events = { sandbox_accept, sandbox_note_loss, sandbox },
		.failed = { -1, -1 },
		.warm_lock = -1,
	};
	pthread_rwlock_init(&sandbox->machine_lock, NULL);
	pthread_mutex_init(&sandbox->history_lock, NULL);
	pthread_mutex_init(&sandbox->grants_lock, NULL);
	monitor_init(&sandbox->monitor);
	return sandbox;
}

bool sandbox_check_options(const struct vm_options *options, struct err *err)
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

static bool find_parts(struct sandbox *sandbox, struct err *err)
{
	struct vm_options *options = &sandbox->options;

	if (!os_pipe(sandbox->failed))
		return err_sys(err, errno, "cannot start the sandbox");
	if (!sandbox_open_grants(sandbox, err))
		return false;
	if (!store_open(&sandbox->store, &options->store, err) ||
	    !agent_blob_check(store_arch(&sandbox->store), err) ||
	    !(sandbox->image = open_image(&sandbox->store, options, err)) ||
	    !agent_blob_check(sandbox->image->arch, err) ||
	    !(sandbox->qemu = qemu_install_find(&sandbox->store, sandbox->image->arch, err)) ||
	    !accel_choose(&options->accel, sandbox->image->arch, sandbox->qemu, NULL, err))
		return false;
	if (!options->boot_timeout_ms)
		options->boot_timeout_ms = accel_is_emulated(options->accel)
						   ? EMULATED_BOOT_TIMEOUT_MS
						   : HARDWARE_BOOT_TIMEOUT_MS;
	sandbox->hardware = (struct hardware){
		.arch = sandbox->image->arch,
		.accel = options->accel,
		.machine_version = sandbox->qemu->version,
		.cpus = options->cpus,
		.memory_mib = options->memory_mib,
		.nic = options->network.nic,
	};
	if (!options->display && !published_wants_display(sandbox->image))
		return true;
	sandbox->hardware.display = display_choose(sandbox->qemu, sandbox->image->arch, err);
	return sandbox->hardware.display;
}

static void add_variable(struct strlist *env, const char *text)
{
	const char *value = strchr(text, '=') ? NULL : getenv(text);
	AUTO(free) char *assignment = value ? xasprintf("%s=%s", text, value) : xstrdup(text);

	if (strchr(assignment, '='))
		strlist_put_env(env, assignment);
	else
		report_warning("%s is not set here, so the sandbox's commands start without it",
			       text);
}

static void describe(struct sandbox *sandbox)
{
	const char *first_mount = mounts_default_cwd(sandbox->mounts);

	sandbox->default_cwd = xstrdup(first_mount ? first_mount : DEFAULT_CWD);
	sandbox->info = (struct sandbox_info){
		.name = sandbox->options.name,
		.store = &sandbox->store,
		.image = sandbox->image,
		.network = sandbox->network,
		.accelerator = accel_family(sandbox->hardware.accel),
		.shell = sandbox->machine->facts.has_bash ? "/bin/bash" : "/bin/sh",
		.default_cwd = sandbox->default_cwd,
		.env = &sandbox->env,
	};
	strlist_add_all(&sandbox->env,
			STRINGS("PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/home/agent",
				"USER=agent", "LOGNAME=agent", "LANG=C.UTF-8", "LC_ALL=C.UTF-8"));
	strlist_printf(&sandbox->env, "SHELL=%s", sandbox->info.shell);
	for (size_t i = 0; i < sandbox->image->env.count; i++)
		strlist_put_env(&sandbox->env, sandbox->image->env.items[i]);
	network_add_env(sandbox->network, &sandbox->env);
	for (const char *const *text = sandbox->options.env; text && *text; text++)
		add_variable(&sandbox->env, *text);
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

struct sandbox *sandbox_start(const struct vm_options *options, struct err *err)
{
	AUTO(sandbox_stop) struct sandbox *sandbox = sandbox_new(options);
	int64_t began = now_ms();

	allow_more_descriptors();
	if (!find_parts(sandbox, err))
		return NULL;
	report_debug("found the image and QEMU after %d ms", (int)(now_ms() - began));
	if (!sandbox_boot(sandbox, err))
		return NULL;
	report_debug("the guest answered after %d ms", (int)(now_ms() - began));
	describe(sandbox);
	if (!sandbox_attach(sandbox, err))
		return NULL;
	report_debug("ready after %d ms", (int)(now_ms() - began));
	return take_ptr(&sandbox);
}

void sandbox_stop(struct sandbox *sandbox)
{
	if (!sandbox)
		return;
	sandbox_drop_listeners(sandbox);
	network_destroy(sandbox->network);
	machine_free(sandbox->machine);
	mounts_free(sandbox->mounts);
	sandbox_await_old_machine(sandbox);
	live_disk_release(&sandbox->disk);
	free(sandbox->default_cwd);
	free(sandbox->warm_dir);
	close_fd(&sandbox->warm_lock);
	free(sandbox->reference);
	qemu_install_free(sandbox->qemu);
	image_close(sandbox->image);
	store_close(&sandbox->store);
	strlist_release(&sandbox->env);
	close_fd(&sandbox->failed[0]);
	close_fd(&sandbox->failed[1]);
	monitor_destroy(&sandbox->monitor);
	pthread_mutex_destroy(&sandbox->history_lock);
	pthread_mutex_destroy(&sandbox->grants_lock);
	pthread_rwlock_destroy(&sandbox->machine_lock);
	free(sandbox);
}
