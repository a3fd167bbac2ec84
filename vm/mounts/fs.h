/*
 * The file server: FUSE requests go in, and replies and orders for the relay collect in `out`. It
 * has no socket and no thread, and one thread at a time may use it. No request is trusted.
 *
 * The guest sees one file system, the hub, with a directory for each share. It caches names,
 * attributes and pages without a time limit, so the server remembers what it handed out and orders
 * it dropped when the host changes it.
 */
#ifndef ESQ_VM_MOUNTS_FS_H
#define ESQ_VM_MOUNTS_FS_H

#include <sodium.h>
#include <sys/queue.h>

#include "mux/files.h"
#include "util/buf.h"
#include "util/text.h"
#include "vm/mounts/globs.h"
#include "vm/mounts/host.h"
#include "vm/mounts/reads.h"
#include "vm/mounts/spec.h"
#include "vm/mounts/table.h"

#define FS_DEVICES_MAX 4096
#define FS_LISTINGS_MAX 8
#define FS_LOCKS_MAX 4096

/* Past this much in `out`, stop feeding requests. */
#define FS_BACKLOG_MAX (16 * MIB)

/* Past this many orders that the guest has not confirmed, changes wait for a sweep. */
#define FS_ORDERS_AHEAD_MAX 256

struct share {
	struct mount_spec spec;
	char id[24]; /* its name in the hub: the number of its root node, so never used twice */
	int root_fd; /* -1 if the directory was gone at a restore */
	struct node *root;
	struct buf answer; /* what the guest has still to fetch of the last COW_ASK */
};

/* See bases.h. */
struct bases {
	STAILQ_HEAD(, doubt) doubts; /* oldest first */
	size_t doubt_count;
	uint64_t all_in_doubt; /* the token of the last one that had no room */
	struct seeker {
		uint64_t node;
		uint32_t pid;
	} seekers[64]; /* the latest to look for a file's first data */
	size_t seeks;
};

struct fs_limits {
	size_t nodes; /* also of names */
	size_t watches;
	size_t cached_files; /* descriptors kept for the next request */
	size_t removed_files; /* descriptors of files that the guest removed and may still use */
	size_t locked_files;
};

struct file_list {
	TAILQ_HEAD(, node) nodes; /* the longest unused first */
	size_t count;
};

struct own_name {
	uint64_t dir, node;
	const char *text;
	enum host_change change; /* of its echo, while that is still to come */
	bool contested; /* another event came for it too */
};

/* What the request being served has changed (vm/mounts/own.h). */
struct own_change {
	uint64_t attributes_of, content_of;
	struct own_name names[2];
};

struct fs {
	struct buf out;
	struct fs_limits limits;
	struct globs globs;
	struct share *shares[MOUNTS_MAX];
	size_t share_count;

	TAILQ_HEAD(, node) nodes;
	struct table by_id, by_identity, by_watch, names;
	unsigned char name_key[crypto_shorthash_KEYBYTES];
	uint64_t last_node;
	uint64_t devices[FS_DEVICES_MAX];
	uint32_t device_count;

	struct file_list cached_files, removed_files;
	struct listing *listings[FS_LISTINGS_MAX];

	int watcher; /* poll it and call fs_read_changes; -1 if there is none */
	LIST_HEAD(, node) polled; /* directories whose changes a watch does not cover */
	size_t file_watches;
	bool changes_lost;
	int64_t changes_read_ns; /* wall clock; watches have reported all that is older */
	struct own_change own;
	LIST_HEAD(, node) unsettled; /* what the guest has changed since own_settle */
	struct buf grown; /* ids of the files whose size the guest must ask for */
	struct strlist events; /* paths whose watchers in the guest are still to be told */
	struct buf event_kinds; /* a struct queued_event for each */

	LIST_HEAD(, locked_file) locked_files;
	size_t locked_file_count, lock_count;
	bool may_fence; /* some lock from a checkpoint may not be held on the host */

	struct reads *reads;
	struct bases bases;

	struct buf reply;
	struct buf delayed_replies;

	uint64_t requests;
	struct files_offer *offer; /* the guest's first, or NULL */

	uint64_t last_token; /* each order of the cache lane uses one up, awaited or not */
	uint64_t awaited[FILES_LANES], acknowledged[FILES_LANES];
	uint64_t last_drop; /* its token */
	bool needs_sync; /* something was ordered dropped since the last fs_catch_up */
	char failure[FILES_FAILURE_MAX + 1]; /* the guest's words on the first order that failed */

	/* When fs_tick next has something to do, or NO_DEADLINE. */
	int64_t close_at, events_at, sweep_at, release_at, settle_at, claim_at;
	int64_t trimmed_at;
};

struct fs *fs_new(void);
void fs_free(struct fs *fs);
DEFINE_AUTO(fs_free, struct fs *)

/* The git directory of a work tree (git_dir.h), or NULL. */
static inline struct share *fs_git_share(const struct fs *fs, const struct share *work_tree)
{
	for (size_t i = 0; i < fs->share_count; i++)
		if (fs->shares[i]->spec.work_tree &&
		    streq(fs->shares[i]->spec.work_tree->name, work_tree->spec.name))
			return fs->shares[i];
	return NULL;
}

/* Whether the spec can be added to the shares that there are. */
bool fs_has_room_for(const struct fs *fs, const struct mount_spec *spec, struct err *err);

/* Opens the directory and takes the spec over. The guest is told nothing. */
struct share *fs_add_share(struct fs *fs, struct mount_spec *spec, struct err *err);

/* From now on every request for it fails. */
void fs_remove_share(struct fs *fs, struct share *share);

/*
 * Serves the whole messages at the start of `in`, and consumes them, until FS_BACKLOG_MAX is
 * reached. False if the stream is broken.
 */
bool fs_receive(struct fs *fs, struct buf *in);

/* Serves one whole message, whose length has been checked. Its reply, if any now, goes to `to`. */
void fs_serve_one(struct fs *fs, const char *message, struct buf *to);

/* Orders dropped what the watches have reported. */
void fs_read_changes(struct fs *fs);

/* The same for every change so far, watched or not. Await FILES_LANE_CACHE afterwards. */
void fs_catch_up(struct fs *fs);

/* Does the work that is due, and returns the deadline for the next call. */
int64_t fs_tick(struct fs *fs);

/* Appends an order. texts ends with NULL and may be NULL. */
void fs_order(struct fs *fs, enum files_order_type type, uint64_t node, uint64_t value,
	      const char *const *texts);

/* The same, for an order that the relay acknowledges. */
void fs_order_awaited(struct fs *fs, enum files_order_type type, uint64_t value,
		      const char *const *texts);

/* Has the relay acknowledge the drops so far, unless it has been asked to. */
void fs_ask_to_confirm(struct fs *fs);

static inline bool fs_awaits(const struct fs *fs, enum files_lane lane)
{
	return fs->acknowledged[lane] < fs->awaited[lane];
}

/* Appends the shares, the patterns and all that the guest knows of, in a versioned form. */
void fs_save(const struct fs *fs, struct buf *state);

#endif
