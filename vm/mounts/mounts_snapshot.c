/* Bringing the mounts to rest for a snapshot, and going on from one. */
#include "vm/mounts/mounts_private.h"

#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/mounts/delayed.h"
#include "vm/mounts/share.h"

static bool park(struct files_port *port, struct err *err)
{
	struct fs *fs = port->fs;

	if (!mounts_flush(port, err))
		return false;
	fs_catch_up(fs);
	fs_order_awaited(fs, FILES_PARK, 0, NULL);
	port->quiet = true;
	if (!files_port_await(port, FILES_LANE_CACHE, err))
		return false;

	/* Every request has been read by now, and what it led to must not stay behind with us. */
	release_all_replies(fs);
	send_events(fs);
	files_close_writers(fs);
	fs_order_awaited(fs, FILES_QUIET, 0, NULL);
	return files_port_await(port, FILES_LANE_PORT, err);
}

static void resume(struct files_port *port)
{
	fs_order(port->fs, FILES_RESUME, 0, port->fs->last_token, NULL);
	port->quiet = false;
	files_port_flush(port);
}

bool mounts_park(struct mounts *mounts, struct err *err)
{
	if (park(&begin_change(mounts)->port, err)) {
		leave(mounts);
		return true;
	}
	resume(&mounts->port);
	end_change(mounts);
	return false;
}

void mounts_resume(struct mounts *mounts)
{
	resume(&enter(mounts)->port);
	end_change(mounts);
}

void mounts_save(struct mounts *mounts, struct buf *state)
{
	AUTO(leave) struct mounts *entered = enter(mounts);

	fs_save(entered->port.fs, state);
}

static bool same_targets(const struct mount_spec *a, const struct mount_spec *b)
{
	for (size_t i = 0; i < a->targets.count; i++)
		if (!strlist_contains(&b->targets, a->targets.items[i]))
			return false;
	return a->targets.count == b->targets.count;
}

static bool same_access(const struct mount_spec *a, const struct mount_spec *b)
{
	return streq(a->name, b->name) && streq(a->host_path, b->host_path) &&
	       a->read_only == b->read_only && a->copy_on_write == b->copy_on_write;
}

static bool lies_in(const struct mount_spec *inner, const struct mount_spec *outer)
{
	for (size_t i = 0; i < inner->targets.count; i++)
		for (size_t j = 0; j < outer->targets.count; j++)
			if (path_is_within(inner->targets.items[i], outer->targets.items[j]))
				return true;
	return false;
}

/* How the mounts of a snapshot stand to those of now. */
struct comparison {
	const struct mount_grants *now;
	struct mount_grants then;
};

static bool has_same(const struct mount_grants *grants, const struct mount_spec *spec)
{
	for (size_t i = 0; i < grants->count; i++)
		if (same_access(&grants->specs[i], spec) && same_targets(&grants->specs[i], spec))
			return true;
	return false;
}

/* Whether the guest can keep it as it is: no mount around it comes or goes, nor does it itself. */
static bool is_undisturbed(const struct comparison *both, const struct mount_spec *spec)
{
	const struct mount_grants *sides[] = { &both->then, both->now };

	for (size_t side = 0; side < 2; side++)
		for (size_t i = 0; i < sides[side]->count; i++)
			if (lies_in(spec, &sides[side]->specs[i]) &&
			    !has_same(sides[!side], &sides[side]->specs[i]))
				return false;
	return true;
}

static bool grants_folder(const struct mount_grants *grants, const struct mount_spec *spec,
			  bool as_it_is)
{
	for (size_t i = 0; i < grants->count; i++)
		if (as_it_is ? same_access(&grants->specs[i], spec)
			     : streq(grants->specs[i].host_path, spec->host_path))
			return true;
	return false;
}

static void take_away(struct fs *fs, const struct comparison *both, const char *default_cwd)
{
	for (size_t i = fs->share_count; i--;) {
		struct share *share = fs->shares[i];

		if (is_undisturbed(both, &share->spec))
			continue;
		mounts_order_unmount(fs, share, default_cwd);
		if (!grants_folder(both->now, &share->spec, false) &&
		    !has_suffix(share->spec.name, MOUNT_GIT_SUFFIX))
			report_note("%s was mounted at the checkpoint, and is not now",
				    share->spec.targets.items[0]);

		/* The guest's overlay stays on the share that it was made over. */
		if (!share->spec.copy_on_write || !grants_folder(both->now, &share->spec, true))
			mounts_withdraw_share(fs, share);
	}
}

/* Leaves the shares in the order of now. */
static void add_what_is_new(struct mounts *mounts, const struct comparison *both)
{
	struct fs *fs = mounts->port.fs;
	struct share *ordered[MOUNTS_MAX];
	size_t count = 0;

	for (size_t i = 0; i < fs->share_count; i++)
		if (!is_undisturbed(both, &fs->shares[i]->spec))
			strlist_release(&fs->shares[i]->spec.targets);
	for (size_t i = 0; i < both->now->count; i++) {
		const struct mount_spec *spec = &both->now->specs[i];
		struct share *share = NULL;

		for (size_t j = 0; j < fs->share_count; j++)
			if (same_access(&fs->shares[j]->spec, spec))
				share = fs->shares[j];

		bool is_mounted = share && share->spec.targets.count;

		if (share && !is_mounted)
			strlist_add_all(&share->spec.targets, strlist_vector(&spec->targets));
		if (!share && !(share = mounts_open_share(fs, spec, NULL)))
			continue;
		if (!is_mounted)
			mounts->pending[mounts->pending_count++] = share;
		ordered[count++] = share;
	}
	for (size_t i = 0; count == fs->share_count && i < count; i++)
		fs->shares[i] = ordered[i];
}

struct mounts *mounts_load(const struct buf *state, struct mounts *now, struct err *err)
{
	AUTO(mounts_free) struct mounts *mounts = mounts_new(fs_new());
	AUTO(mount_grants_release) struct mount_grants granted = { 0 };
	struct comparison both = { &granted };
	struct fs *fs = mounts->port.fs;

	mounts_copy_grants(now, &granted);
	mounts->default_cwd = now->default_cwd ? xstrdup(now->default_cwd) : NULL;
	fs_order(fs, FILES_NEW_HOST, 0, 0, NULL);
	fs_order(fs, FILES_RESUME, 0, 0, NULL);
	if (!fs_read_state(fs, state->data, state->len, &granted, err) ||
	    !globs_add_all(&fs->globs, &granted.globs, err))
		return NULL;
	mounts_copy_grants(mounts, &both.then);
	take_away(fs, &both, mounts->default_cwd);

	/* With no mount left to apply to, an exporter's patterns would only surprise later. */
	if (!granted.count && !granted.globs.count)
		globs_release(&fs->globs);
	fs_recheck(fs);
	add_what_is_new(mounts, &both);
	mount_grants_release(&both.then);

	/* The guest may not have got to the end of the last server's orders. */
	fs->needs_sync = true;
	return take_ptr(&mounts);
}

bool mounts_go_on(struct mounts *mounts, int port, struct err *err)
{
	AUTO(end_change) struct mounts *entered = begin_change(mounts);
	struct fs *fs = entered->port.fs;
	struct err failure;

	if (!files_port_start(&entered->port, port, err))
		return false;
	if (fs->share_count || fs_awaits(fs, FILES_LANE_MOUNT))
		fs_catch_up(fs);
	if (!files_port_await(&entered->port, FILES_LANE_CACHE, err) ||
	    !files_port_await(&entered->port, FILES_LANE_MOUNT, err))
		return false;
	mounts_order(fs, entered->pending, entered->pending_count);
	if (entered->pending_count && !mounts_await(&entered->port, &failure))
		report_warning("cannot mount what was added since the checkpoint: %s",
			       failure.message);
	entered->pending_count = 0;
	return true;
}
