/* Choosing what is mounted, and having the guest mount and unmount it. */
#include "vm/mounts/abi.h"
#include "vm/mounts/mounts_private.h"

#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/mounts/nodes.h"

struct mounts *mounts_new(struct fs *fs)
{
	struct mounts *mounts = xcalloc(1, sizeof(*mounts));

	files_port_init(&mounts->port, fs);
	if (fs->share_count)
		mounts->default_cwd = xstrdup(fs->shares[0]->spec.targets.items[0]);
	return mounts;
}

void mounts_free(struct mounts *mounts)
{
	if (!mounts)
		return;
	files_port_release(&mounts->port);
	free(mounts->default_cwd);
	free(mounts);
}

const char *mounts_default_cwd(const struct mounts *mounts)
{
	return mounts->default_cwd;
}

/* A pattern with a slash starts at a mount's top, so a mount with another top would show it. */
static bool require_hidden_in_all(const struct fs *fs, const struct mount_spec *spec,
				  const struct globs *more, struct err *err)
{
	if (!fs->globs.depend_on_place[GLOB_HIDE] && !more->depend_on_place[GLOB_HIDE])
		return true;
	for (size_t i = 0, count = fs->share_count + (spec != NULL); i < count; i++) {
		for (size_t j = 0; j < count; j++) {
			const struct mount_spec *outer =
				i < fs->share_count ? &fs->shares[i]->spec : spec;
			const struct mount_spec *inner =
				j < fs->share_count ? &fs->shares[j]->spec : spec;

			if (!mount_spec_holds(outer, inner))
				continue;
			err_set(err, ERR_CONFLICT,
				"cannot hide a path in both %s and %s, since one holds the other",
				outer->host_path, inner->host_path);
			return err_hint(err,
					"mount only one, or use --hide patterns with no slash");
		}
	}
	return true;
}

struct share *mounts_open_share(struct fs *fs, const struct mount_spec *spec, struct err *err)
{
	AUTO(mount_spec_release) struct mount_spec copy = mount_spec_copy(spec);
	struct err failure;
	struct share *share = fs_add_share(fs, &copy, err ? err : &failure);

	if (!share && !err)
		report_warning("%s; going on without it", failure.message);
	return share;
}

struct mounts *mounts_open(const struct mount_grants *grants, bool skip_missing, struct err *err)
{
	AUTO(fs_free) struct fs *fs = fs_new();

	if (!globs_add_all(&fs->globs, &grants->globs, err))
		return NULL;
	for (size_t i = 0; i < grants->count; i++) {
		const struct mount_spec *spec = &grants->specs[i];

		if (!require_hidden_in_all(fs, spec, &fs->globs, err) ||
		    (!mounts_open_share(fs, spec, skip_missing ? NULL : err) && !skip_missing))
			return NULL;
	}
	return mounts_new(take_ptr(&fs));
}

struct mounts *mounts_create(const struct mount_options *options, struct err *err)
{
	AUTO(mount_grants_release) struct mount_grants grants = { 0 };

	return mount_grants_read(&grants, options, false, err) ? mounts_open(&grants, false, err)
							       : NULL;
}

/* One place in the guest where a share appears. */
struct target {
	const struct share *share;
	const char *path;
};

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct target *)a)->path, ((const struct target *)b)->path);
}

static void order_mount(struct fs *fs, const struct share *share, const char *target)
{
	AUTO(free) char *key = share->spec.copy_on_write ? mount_spec_cow_key(&share->spec) : NULL;

	if (key)
		fs_order_awaited(fs, FILES_MOUNT_COW, (uint64_t)clock_ns(CLOCK_REALTIME),
				 STRINGS(share->id, target, key));
	else
		fs_order_awaited(fs, FILES_MOUNT, share->spec.read_only,
				 STRINGS(share->id, target));
}

/* In a copy-on-write mount, a guest-only directory is an ordinary one. */
static bool binds_guest_only(const struct fs *fs, const struct share *share)
{
	return fs->globs.patterns[GLOB_GUEST_ONLY].count && !share->spec.copy_on_write;
}

/* Not awaited, since the mounts work without them too. */
static void order_traps(struct fs *fs)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	uint64_t traps = 0;

	for (size_t i = 0; i < fs->share_count; i++) {
		if (binds_guest_only(fs, fs->shares[i]))
			traps |= FILES_TRAP_NAMES;
		if (fs->shares[i]->spec.copy_on_write)
			traps |= FILES_TRAP_WATCHES;
	}
	globs_list_last_names(&fs->globs, GLOB_GUEST_ONLY, &names);
	if (traps)
		fs_order(fs, FILES_SET_TRAPS, 0, traps, strlist_vector(&names));
}

/* In the order of their paths, so that none covers one below it. */
void mounts_order(struct fs *fs, struct share *const *shares, size_t share_count)
{
	AUTO(free) struct target *targets = NULL;
	size_t count = 0;

	for (size_t i = 0; i < share_count; i++) {
		const struct strlist *paths = &shares[i]->spec.targets;

		targets = xreallocarray(targets, count + paths->count, sizeof(*targets));
		for (size_t j = 0; j < paths->count; j++)
			targets[count++] = (struct target){ shares[i], paths->items[j] };
	}
	if (!targets)
		return;
	qsort(targets, count, sizeof(*targets), by_path);
	order_traps(fs);
	for (size_t i = 0; i < count; i++)
		order_mount(fs, targets[i].share, targets[i].path);
	for (size_t i = 0; i < share_count; i++)
		if (binds_guest_only(fs, shares[i]))
			fs_order_awaited(fs, FILES_REMAKE_GUEST_ONLY, 0,
					 STRINGS(shares[i]->id, shares[i]->spec.name));
}

bool mounts_await(struct files_port *port, struct err *err)
{
	AUTO(buf_release) struct buf failure = { 0 };

	/* Twice, since remaking a guest-only directory leads to the order that binds it. */
	for (int round = 0; round < 2; round++)
		if (!files_port_await(port, FILES_LANE_MOUNT, err))
			return false;
	text_add_one_line(&failure, port->fs->failure);
	return !failure.len || err_set(err, ERR_FAILED, "in the guest: %s", failure.data);
}

bool mounts_serve(struct mounts *mounts, int port, struct err *err)
{
	AUTO(leave) struct mounts *entered = enter(mounts);

	return files_port_start(&entered->port, port, err);
}

bool mounts_attach(struct mounts *mounts, int port, struct err *err)
{
	AUTO(end_change) struct mounts *entered = begin_change(mounts);
	struct fs *fs = entered->port.fs;

	mounts_order(fs, fs->shares, fs->share_count);
	return (entered->port.socket >= 0 || files_port_start(&entered->port, port, err)) &&
	       (!fs->share_count || mounts_await(&entered->port, err));
}

void mounts_use_memory(struct mounts *mounts, const struct arch *arch, pid_t qemu, int memory_file,
		       size_t pages)
{
	AUTO(leave) struct mounts *entered = enter(mounts);

	mailbox_allow(&entered->port.mailbox, arch, qemu, memory_file, pages);
}

static bool catch_up(struct files_port *port, struct err *err)
{
	fs_catch_up(port->fs);
	return files_port_await(port, FILES_LANE_CACHE, err);
}

bool mounts_sync(struct mounts *mounts, struct err *err)
{
	AUTO(leave) struct mounts *entered = enter(mounts);

	while (entered->port.fs->share_count && entered->port.quiet && !entered->port.closed)
		monitor_wait(&entered->port.monitor, NO_DEADLINE);
	return !entered->port.fs->share_count || catch_up(&entered->port, err);
}

void mounts_order_unmount(struct fs *fs, const struct share *share, const char *default_cwd)
{
	const struct strlist *targets = &share->spec.targets;

	for (size_t i = targets->count; i--;) {
		bool is_cwd = default_cwd && streq(targets->items[i], default_cwd);

		fs_order_awaited(fs, FILES_UNMOUNT, !is_cwd, STRINGS(targets->items[i]));
	}
}

void mounts_withdraw_share(struct fs *fs, struct share *share)
{
	fs_order(fs, FILES_DROP_NAME, HUB_NODE, 0, STRINGS(share->id));

	/* That leaves what a program holds open. */
	for (struct node *node = TAILQ_FIRST(&fs->nodes); node; node = TAILQ_NEXT(node, all))
		if (node->share == share && !node->guest_only)
			fs_order(fs, FILES_DROP_CONTENT, node->id, 0, NULL);
	fs_remove_share(fs, share);
}

/* The host stops serving first, so that it does not depend on the guest's good will. */
static bool remove_share(struct mounts *mounts, struct share *share, struct err *err)
{
	struct share *both[] = { fs_git_share(mounts->port.fs, share), share };

	for (size_t i = !both[0]; i < ARRAY_SIZE(both); i++) {
		mounts_order_unmount(mounts->port.fs, both[i], mounts->default_cwd);
		mounts_withdraw_share(mounts->port.fs, both[i]);
	}
	return files_port_await(&mounts->port, FILES_LANE_MOUNT, err) &&
	       catch_up(&mounts->port, err);
}

/* Another share that has a target below one of the spec's, or NULL. */
static const struct share *share_below(const struct fs *fs, const struct mount_spec *spec)
{
	for (size_t i = 0; i < fs->share_count; i++) {
		const struct mount_spec *other = &fs->shares[i]->spec;

		for (size_t j = 0; other != spec && j < other->targets.count; j++)
			for (size_t k = 0; k < spec->targets.count; k++)
				if (path_is_within(other->targets.items[j], spec->targets.items[k]))
					return fs->shares[i];
	}
	return NULL;
}

static bool require_none_below(const struct fs *fs, const struct mount_spec *spec, struct err *err)
{
	const struct share *below = share_below(fs, spec);

	if (!below)
		return true;
	err_set(err, ERR_CONFLICT, "in the guest, the mount '%s' lies inside '%s'",
		below->spec.name, spec->name);
	return err_hint(err, "unmount that first: esq unmount %s", below->spec.name);
}

static bool hide_more(struct files_port *port, const struct globs *more, struct err *err)
{
	if (!more->count)
		return true;
	port->fs->changes_lost = true;
	if (!globs_add_all(&port->fs->globs, more, err))
		return false;
	order_traps(port->fs);
	return catch_up(port, err);
}

bool mounts_add(struct mounts *mounts, const struct mount_spec *specs, size_t count,
		const char *const *hide, const char *const *guest_only, struct err *err)
{
	const struct mount_spec *spec = count ? specs : NULL;
	AUTO(end_change) struct mounts *entered = begin_change(mounts);
	AUTO(globs_release) struct globs more = { 0 };
	struct fs *fs = entered->port.fs;

	if (!add_mount_patterns(&more, hide, guest_only, err) ||
	    (spec && !fs_has_room_for(fs, spec, err)) ||
	    !require_hidden_in_all(fs, spec, &more, err) ||
	    (spec && !require_none_below(fs, spec, err)) || !hide_more(&entered->port, &more, err))
		return false;
	if (!spec)
		return true;

	struct share *added[2] = { mounts_open_share(fs, spec, err) };

	if (!added[0])
		return false;
	if (count > 1)
		added[1] = mounts_open_share(fs, &specs[1], NULL);
	mounts_order(fs, added, added[1] ? 2 : 1);
	if (mounts_await(&entered->port, err))
		return true;
	remove_share(entered, added[0], &(struct err){ 0 });
	return false;
}

bool mounts_flush(struct files_port *port, struct err *err)
{
	if (!port->fs->share_count)
		return true;
	fs_order_awaited(port->fs, FILES_FLUSH, 0, NULL);
	return files_port_await(port, FILES_LANE_MOUNT, err);
}

bool mounts_remove(struct mounts *mounts, const char *which, struct err *err)
{
	AUTO(end_change) struct mounts *entered = begin_change(mounts);
	struct share *share = mounts_find_share(entered->port.fs, which);

	if (!share || share->spec.work_tree) {
		err_set(err, ERR_NOT_FOUND, "there is no mount '%s'", which);
		return err_hint(err, "list the mounts with: esq mount");
	}
	if (share->spec.copy_on_write) {
		err_set(err, ERR_CONFLICT, "cannot unmount '%s': it is copy-on-write", which);
		return err_hint(err, "it lasts until the sandbox stops, so that no change is lost");
	}
	if (!require_none_below(entered->port.fs, &share->spec, err))
		return false;
	mounts_flush(&entered->port, &(struct err){ 0 });
	return remove_share(entered, share, err);
}
