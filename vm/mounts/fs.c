#include "vm/mounts/fs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "util/clock.h"
#include "util/text.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/delayed.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/own.h"
#include "vm/mounts/share.h"

#define NODES_MAX 1000000
#define CACHED_FILES_MAX 64
#define REMOVED_FILES_MAX 4096
#define LOCKED_FILES_MAX 1024

struct fs *fs_new(void)
{
	struct fs *fs = xcalloc(1, sizeof(*fs));
	struct rlimit descriptors = { 0 };

	getrlimit(RLIMIT_NOFILE, &descriptors);
	fs->limits = (struct fs_limits){
		.nodes = NODES_MAX,
		.cached_files = MIN(CACHED_FILES_MAX, descriptors.rlim_cur / 16 + 1),
		.removed_files = MIN(REMOVED_FILES_MAX, descriptors.rlim_cur / 2 + 1),
		.locked_files = MIN(LOCKED_FILES_MAX, descriptors.rlim_cur / 8 + 1),
	};
	TAILQ_INIT(&fs->nodes);
	TAILQ_INIT(&fs->cached_files.nodes);
	TAILQ_INIT(&fs->removed_files.nodes);
	STAILQ_INIT(&fs->bases.doubts);
	fs->reads = reads_new();
	fs->last_node = HUB_NODE;
	fs->watcher = -1;
	fs->close_at = fs->events_at = fs->sweep_at = fs->release_at = NO_DEADLINE;
	fs->settle_at = fs->claim_at = NO_DEADLINE;
	return fs;
}

void fs_free(struct fs *fs)
{
	if (!fs)
		return;
	close_fd(&fs->watcher);
	while (fs->share_count)
		fs_remove_share(fs, fs->shares[fs->share_count - 1]);
	table_release(&fs->by_id);
	table_release(&fs->by_identity);
	table_release(&fs->by_watch);
	table_release(&fs->names);
	globs_release(&fs->globs);
	strlist_release(&fs->events);
	buf_release(&fs->event_kinds);
	buf_release(&fs->grown);
	buf_release(&fs->out);
	buf_release(&fs->reply);
	buf_release(&fs->delayed_replies);
	doubts_release(&fs->bases);
	reads_free(fs->reads);
	free(fs->offer);
	free(fs);
}

/* A guest that could write above this directory may have put a symlink in its path by now. */
static int open_real_path(const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	AUTO(close) int fd = host_open_dir(AT_FDCWD, "/");
	char *rest = NULL;

	for (char *name = strtok_r(copy, "/", &rest); name && fd >= 0;
	     name = strtok_r(NULL, "/", &rest)) {
		int next = host_open_dir(fd, name);

		close_fd(&fd);
		fd = next;
	}
	return take_fd(&fd);
}

struct share *share_new(struct fs *fs, struct mount_spec *spec, uint64_t root_id)
{
	struct share *share = xcalloc(1, sizeof(*share));

	if (!fs->names.count)
		randombytes_buf(fs->name_key, sizeof(fs->name_key));
	if (fs->watcher < 0)
		fs->watcher = host_watcher_open(&fs->limits.watches);
	share->spec = *spec;
	*spec = (struct mount_spec){ 0 };
	snprintf(share->id, sizeof(share->id), "%" PRIu64, root_id);
	share->root = node_new(fs, share, root_id, (struct identity){ .type = S_IFDIR });
	fs->shares[fs->share_count++] = share;
	share->root_fd = open_real_path(share->spec.host_path);
	return share;
}

bool fs_has_room_for(const struct fs *fs, const struct mount_spec *spec, struct err *err)
{
	if (fs->share_count == MOUNTS_MAX) {
		err_set(err, ERR_INVALID, "cannot mount %s: a sandbox takes %d mounts at most",
			spec->host_path, MOUNTS_MAX);
		return err_hint(err, "mount a directory that holds several of them");
	}
	for (size_t i = 0; i < fs->share_count; i++)
		if (!mount_spec_fits(spec, &fs->shares[i]->spec, err))
			return false;
	return true;
}

struct share *fs_add_share(struct fs *fs, struct mount_spec *spec, struct err *err)
{
	struct host_stat st;

	if (!fs_has_room_for(fs, spec, err))
		return NULL;

	struct share *share = share_new(fs, spec, ++fs->last_node);

	watch_dir(fs, share->root, share->root_fd);
	if (share->root_fd < 0 || !host_stat(share->root_fd, ".", &st)) {
		err_sys(err, errno, "cannot mount %s", share->spec.host_path);
		fs_remove_share(fs, share);
		return NULL;
	}
	node_set_identity(fs, share->root, identity_of(fs, &st));
	node_stamp(share->root, &st);
	return share;
}

void fs_remove_share(struct fs *fs, struct share *share)
{
	size_t kept = 0;

	for (size_t i = 0; i < fs->share_count; i++)
		if (fs->shares[i] != share)
			fs->shares[kept++] = fs->shares[i];
	fs->share_count = kept;
	nodes_remove_share(fs, share);
	close_fd(&share->root_fd);
	mount_spec_release(&share->spec);
	buf_release(&share->answer);
	free(share);
}

void fs_catch_up(struct fs *fs)
{
	uint64_t began = (uint64_t)clock_ns(CLOCK_REALTIME);

	fs_read_changes(fs);
	sweep_polled(fs);
	own_settle(fs);
	locks_claim(fs);
	refresh_grown(fs);
	if (fs->needs_sync)
		fs_order_awaited(fs, FILES_SYNC, began, NULL);
	fs->needs_sync = false;
}

int64_t fs_tick(struct fs *fs)
{
	int64_t now = now_ms();

	if (now >= fs->close_at)
		files_close_writers(fs);
	if (now >= fs->settle_at)
		own_settle(fs);
	if (now >= fs->claim_at)
		locks_claim(fs);
	if (now >= fs->sweep_at)
		sweep_between_commands(fs);
	if (now >= fs->events_at)
		send_events(fs);
	if (now >= fs->release_at)
		release_replies(fs, AWAIT_NOTHING);
	doubts_settle(fs);

	int64_t next = MIN(MIN(fs->close_at, fs->sweep_at), MIN(fs->events_at, fs->release_at));

	return MIN(next, MIN(fs->settle_at, fs->claim_at));
}
