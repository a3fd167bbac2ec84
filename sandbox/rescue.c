#include "sandbox/rescue.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <time.h>

#include "image/layers.h"
#include "image/pin.h"
#include "sandbox/named.h"
#include "util/files.h"
#include "util/report.h"
#include "util/reserve.h"
#include "util/text.h"
#include "vm/history.h"
#include "vm/mounts/mounts.h"
#include "vm/qemu/accel.h"

/* The definition that the sandbox will have. While it exists, the rescue is due. */
#define RESCUE_FILE "rescue.json"
#define NOTICE_PREFIX ".untold-"
#define RESERVE_BYTES (32 * MIB)

static void add_patterns(struct strlist *words, const struct globs *globs)
{
	for (enum glob_kind kind = GLOB_GUEST_ONLY; kind <= GLOB_HIDE; kind++) {
		for (size_t i = 0; i < globs->patterns[kind].count; i++) {
			AUTO(free)
			char *word = xasprintf("--%s=%s", kind == GLOB_HIDE ? "hide" : "guest-only",
					       globs->patterns[kind].items[i]);

			if (!strlist_contains(words, word))
				strlist_add(words, word);
		}
	}
}

/* Only the copy-on-write mounts, so that the loss of another folder cannot stop a start. */
static void add_mounts(struct strlist *words, struct sandbox *sandbox)
{
	AUTO(mount_grants_release) struct mount_grants grants = { 0 };

	mounts_copy_grants(sandbox_mounts(sandbox), &grants);
	for (size_t i = 0; i < grants.count; i++) {
		const struct mount_spec *spec = &grants.specs[i];

		if (spec->copy_on_write)
			strlist_printf(words, "--mount-cow=%s=%s:%s", spec->name, spec->host_path,
				       spec->targets.items[0]);
	}
	add_patterns(words, &grants.globs);
}

/* Nothing of the network, which would need its secrets, ports and policy at each start. */
static void add_machine(struct strlist *words, const struct vm_options *options,
			const struct store *store)
{
	strlist_printf(words, "--cpus=%u", options->cpus);
	strlist_printf(words, "--memory=%u", options->memory_mib);
	if (options->accel != ACCEL_AUTO)
		strlist_printf(words, "--accel=%s", accel_name(options->accel));
	if (options->boot_timeout_ms)
		strlist_printf(words, "--boot-timeout=%" PRId64,
			       (options->boot_timeout_ms + 999) / 1000);
	if (options->store.cache_dir)
		strlist_printf(words, "--cache-dir=%s", store->cache);
	if (options->store.index_url)
		strlist_printf(words, "--index-url=%s", store->index_url);
	if (options->store.wheel_dir && store->wheel_dir)
		strlist_printf(words, "--wheel-dir=%s", store->wheel_dir);
	if (options->mounts.cow_owner)
		strlist_printf(words, "--cow-owner=%" PRIu32, options->mounts.cow_owner);
}

/* Should something else fill the host's disk, the guest's work still has a place. */
static void reserve_for_guest(const char *home)
{
	AUTO(free) char *dir = disk_dir(home);
	AUTO(strlist_release) struct strlist layers = { 0 };
	struct statvfs fs;

	if (!layers_list(dir, &layers, &(struct err){ 0 }) || !layers.count)
		return;

	AUTO(close) int top = open(layers.items[layers.count - 1], O_WRONLY | O_CLOEXEC);

	if (top >= 0 && fstatvfs(top, &fs) == 0)
		reserve_room(top,
			     (off_t)MIN(RESERVE_BYTES, (uint64_t)fs.f_bavail * fs.f_frsize / 4));
}

static int guard_named(char **root, struct err *err)
{
	*root = store_state_path("sandboxes", err);
	return *root ? owner_guard(*root, err) : -1;
}

/* A full disk would refuse the folder of named sandboxes later. */
static bool make_place(const char *home, struct err *err)
{
	AUTO(free) char *servers = path_parent(home);
	AUTO(free) char *root = NULL;
	AUTO(close) int guard = guard_named(&root, err);

	close_fd(&guard);
	return root && path_exists(root) && sync_path(servers, err);
}

bool rescue_prepare(struct sandbox *sandbox, const struct vm_options *options, struct err *err)
{
	const struct sandbox_info *info = sandbox_info(sandbox);
	AUTO(free) char *pin = pinned_image_dir(options->home);
	AUTO(definition_release) struct definition definition = {
		.directory = getcwd(NULL, 0),
		.created_at = time(NULL),
		.resolved_paths = cJSON_CreateObject(),
	};

	if (!definition.directory)
		definition.directory = xstrdup("/");
	add_machine(&definition.options, options, info->store);
	add_mounts(&definition.options, sandbox);
	if (!definition_value(&definition, "--mount-cow"))
		return true;
	if (!make_place(options->home, err) ||
	    !pin_create_often(info->store, info->image, pin, err) ||
	    !definition_write_as(&definition, options->home, RESCUE_FILE, err))
		return err_wrap(err, "cannot make the changes in --mount-cow safe from a crash");
	reserve_for_guest(options->home);
	return true;
}

/* Synced, or a crash could bring it back beside half of a disk. */
void rescue_cancel(const char *home)
{
	AUTO(free) char *path = path_join(home, RESCUE_FILE);

	if (unlink(path) == 0)
		sync_path(home, &(struct err){ 0 });
}

bool rescue_is_due(const char *home)
{
	AUTO(free) char *path = path_join(home, RESCUE_FILE);

	return path_exists(path);
}

char *rescue_name(const char *home)
{
	AUTO(definition_release) struct definition definition = { 0 };

	definition_read_as(&definition, home, RESCUE_FILE, &(struct err){ 0 });
	for (int64_t salt = definition.created_at;; salt++) {
		AUTO(free) char *seed = xasprintf("%s %" PRId64, path_name(home), salt);
		AUTO(free) char *name =
			xasprintf("kept-%.6s", short_digest(seed, strlen(seed)).text);

		if (!named_exists(name))
			return take_ptr(&name);
	}
}

/* A server's own definition has its network. This takes no new room on the disk. */
static bool swap_definition(const char *home, struct err *err)
{
	AUTO(free) char *from = path_join(home, RESCUE_FILE);
	AUTO(free) char *to = path_join(home, DEFINITION_FILE);

	return remove_tree(to, err) && store_share_file(from, to, err) && sync_path(home, err);
}

/* Through these, the clients of the old owner would take it to be there still. */
static void remove_locks_of_clients(const char *home)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	list_dir_paths(home, "", &paths, &(struct err){ 0 });
	for (size_t i = 0; i < paths.count; i++)
		if (has_suffix(paths.items[i], ".lock"))
			unlink(paths.items[i]);
}

bool rescue_adopt(const char *home, struct err *err)
{
	AUTO(free) char *root = NULL;
	AUTO(close) int guard = guard_named(&root, err);

	if (guard < 0 || !swap_definition(home, err))
		return false;

	AUTO(free) char *name = rescue_name(home);
	AUTO(free) char *servers = path_parent(home);
	AUTO(free) char *notice = xasprintf("%s/" NOTICE_PREFIX "%s", servers, name);
	AUTO(free) char *dir = path_join(root, name);

	/* The notice comes first: one without a sandbox is dropped, but no sandbox may go untold.
	 */
	AUTO(close) int fd = open(notice, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	remove_locks_of_clients(home);
	if (rename(home, dir) < 0)
		return err_sys(err, errno, "cannot move %s to %s", home, dir);
	sync_path(root, &(struct err){ 0 });
	rescue_cancel(dir);
	return true;
}

bool rescue_is_notice(const char *name)
{
	return skip_prefix(name, NOTICE_PREFIX);
}

void rescue_tell(const char *notice)
{
	const char *name = skip_prefix(path_name(notice), NOTICE_PREFIX);
	AUTO(definition_release) struct definition definition = { 0 };
	struct err ignored;
	AUTO(free) char *dir = named_find(name, &ignored);

	if (unlink(notice) == 0 && dir && definition_read(&definition, dir, &ignored))
		report_note("a VM in %s ended, and its unapplied changes are kept in the stopped "
			    "sandbox '%s'; use `esq diff`, `esq apply` or `esq rm` on it",
			    definition.directory, name);
}
