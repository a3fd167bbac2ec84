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

/* The spec that the sandbox will have. While it exists, the rescue is due. */
#define RESCUE_FILE "rescue.json"
#define NOTICE_PREFIX ".untold-"
#define RESERVE_BYTES (32 * MIB)

/*
 * Nothing of the network, which would need its secrets, ports and policy at each start, and only
 * the copy-on-write mounts, so that the loss of another folder cannot stop one.
 */
static struct sandbox_spec spec_to_keep(const struct sandbox_spec *spec)
{
	struct sandbox_spec kept = { .directory =
					     xstrdup(spec->directory ? spec->directory : "/") };
	const struct mount_list *mounts = &spec->grants.mounts;

	for (const struct spec_field *field = spec_fields; field->key; field++)
		if (skip_prefix(field->key, "machine.") || skip_prefix(field->key, "downloads."))
			spec_copy_field(&kept, spec, field);
	spec_copy_field(&kept, spec, SPEC_FIELD(grants.hide));
	spec_copy_field(&kept, spec, SPEC_FIELD(grants.guest_only));
	for (size_t i = 0; i < mounts->count; i++)
		if (mounts->items[i].copy_on_write)
			mount_list_put(&kept.grants.mounts, &mounts->items[i]);
	kept.grants.cow_owner = spec->grants.cow_owner;
	kept.record.created_at = time(NULL);
	return kept;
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

bool rescue_prepare(struct vm *vm, const struct sandbox_spec *spec, const char *home,
		    struct err *err)
{
	const struct vm_info *info = vm_info(vm);
	AUTO(free) char *pin = pinned_image_dir(home);
	AUTO(spec_release) struct sandbox_spec kept = spec_to_keep(spec);

	if (!kept.grants.mounts.count)
		return true;
	if (!make_place(home, err) || !pin_create_often(info->store, info->image, pin, err) ||
	    !spec_write_as(&kept, home, RESCUE_FILE, err))
		return err_wrap(
			err, "cannot make the changes in a copy-on-write mount safe from a crash");
	reserve_for_guest(home);
	return true;
}

bool rescue_keep_patterns(const struct sandbox_spec *spec, const char *home, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec kept = { 0 };

	if (!rescue_is_due(home))
		return true;
	if (!spec_read_as(&kept, home, RESCUE_FILE, err))
		return false;
	spec_copy_field(&kept, spec, SPEC_FIELD(grants.hide));
	spec_copy_field(&kept, spec, SPEC_FIELD(grants.guest_only));
	return spec_write_as(&kept, home, RESCUE_FILE, err);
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
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	spec_read_as(&spec, home, RESCUE_FILE, &(struct err){ 0 });
	for (int64_t salt = spec.record.created_at;; salt++) {
		AUTO(free) char *seed = xasprintf("%s %" PRId64, path_name(home), salt);
		AUTO(free) char *name =
			xasprintf("kept-%.6s", short_digest(seed, strlen(seed)).text);

		if (!named_exists(name))
			return take_ptr(&name);
	}
}

/* A server's own spec has its network. This takes no new room on the disk. */
static bool swap_spec(const char *home, struct err *err)
{
	AUTO(free) char *from = path_join(home, RESCUE_FILE);
	AUTO(free) char *to = path_join(home, SPEC_FILE);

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

	if (guard < 0 || !swap_spec(home, err))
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
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct err ignored;
	AUTO(free) char *dir = named_find(name, &ignored);

	if (unlink(notice) == 0 && dir && spec_read(&spec, dir, &ignored))
		report_note("a VM in %s ended, and its unapplied changes are kept in the stopped "
			    "sandbox '%s'; use `esq diff`, `esq apply` or `esq rm` on it",
			    spec.directory, name);
}
