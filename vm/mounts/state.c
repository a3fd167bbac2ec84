/*
 * The saved state. Numbers are unsigned LEB128, a text is its length and its bytes, and a list is
 * its count and its items:
 *
 *   "esq-mounts\n", version, last node, last token, guest-only patterns, hide patterns, devices,
 *   shares (root node, mount_mode + cow_owner, name, digest of the host path, targets),
 *   nodes (id, root node of its share, lookups, flags, identity, stamp),
 *   names (directory, node, text),
 *   and only if there are any, locks (node, lost, owner, start, end, type, kind, pid, thread)
 */
#include <limits.h>

#include "util/report.h"
#include "util/text.h"
#include "vm/mounts/abi.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/share.h"

#define MAGIC "esq-mounts\n"
#define STATE_VERSION 2
#define COUNTER_MAX (UINT64_C(1) << 62)

/* A share's mode. A copy's has its owner added. */
enum {
	MOUNT_READ_WRITE,
	MOUNT_READ_ONLY,
	MOUNT_COPY_ON_WRITE
};

enum {
	FLAG_GUEST_ONLY = 1,
	FLAG_REMOVED = 2,
	FLAG_FRESH = 4,
	FLAG_TOLD_ABSENT = 8,
};

static void put_number(struct buf *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		buf_add_byte(out, (unsigned char)(number | 0x80));
	buf_add_byte(out, (unsigned char)number);
}

static void put_text(struct buf *out, const char *text)
{
	put_number(out, strlen(text));
	buf_add_str(out, text);
}

static void put_texts(struct buf *out, const struct strlist *texts)
{
	put_number(out, texts->count);
	for (size_t i = 0; i < texts->count; i++)
		put_text(out, texts->items[i]);
}

/* Where a watch has vouched for a stamp since, it no longer matters that it was taken early. */
static bool is_still_fresh(const struct fs *fs, const struct node *node)
{
	const struct node *dir = node_is_dir(node) ? node : node_parent(node);

	if (node->unsettled)
		return true;
	if (!dir || dir->watch < 0 || dir->unchecked || fs->changes_lost ||
	    (dir != node && node->stamp.nlink > 1))
		return node->stamp_is_fresh;
	return stamp_is_fresh_at(&node->stamp, fs->changes_read_ns);
}

static void put_node(const struct fs *fs, struct buf *out, const struct node *node)
{
	const uint64_t numbers[] = {
		node->id,
		node->share->root->id,
		node->lookups,
		(node->guest_only ? FLAG_GUEST_ONLY : 0) | (node->removed ? FLAG_REMOVED : 0) |
			(is_still_fresh(fs, node) ? FLAG_FRESH : 0) |
			(node->told_absent ? FLAG_TOLD_ABSENT : 0),
		node->identity.ino,
		node->identity.birth,
		node->identity.device,
		node->identity.type,
		node->stamp.size,
		node->stamp.mtime,
		node->stamp.ctime,
		node->stamp.mode,
		node->stamp.nlink,
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		put_number(out, numbers[i]);
}

static struct short_text folder_digest(const struct mount_spec *spec)
{
	return short_digest(spec->host_path, strlen(spec->host_path));
}

static void put_share(struct buf *out, const struct share *share)
{
	put_number(out, share->root->id);
	put_number(out, share->spec.copy_on_write
				? MOUNT_COPY_ON_WRITE + (uint64_t)share->spec.cow_owner
				: share->spec.read_only);
	put_text(out, share->spec.name);
	put_text(out, folder_digest(&share->spec).text);
	put_texts(out, &share->spec.targets);
}

static void put_locks(const struct fs *fs, struct buf *out)
{
	put_number(out, fs->lock_count);
	for (const struct locked_file *file = LIST_FIRST(&fs->locked_files); file;
	     file = LIST_NEXT(file, all)) {
		for (size_t i = 0; i < file->ranges.count; i++) {
			const struct files_lock *lock = &file->ranges.items[i];
			const uint64_t numbers[] = {
				file->node->id, file->state == LOCKS_LOST,
				lock->owner,    lock->start,
				lock->end,      lock->type,
				lock->kind,     lock->pid,
				lock->thread,
			};

			for (size_t j = 0; j < ARRAY_SIZE(numbers); j++)
				put_number(out, numbers[j]);
		}
	}
}

void fs_save(const struct fs *fs, struct buf *state)
{
	buf_add_str(state, MAGIC);
	put_number(state, STATE_VERSION);
	put_number(state, fs->last_node);
	put_number(state, fs->last_token);
	put_texts(state, &fs->globs.patterns[GLOB_GUEST_ONLY]);
	put_texts(state, &fs->globs.patterns[GLOB_HIDE]);
	put_number(state, fs->device_count);
	for (size_t i = 0; i < fs->device_count; i++)
		put_number(state, fs->devices[i]);
	put_number(state, fs->share_count);
	for (size_t i = 0; i < fs->share_count; i++)
		put_share(state, fs->shares[i]);
	put_number(state, fs->by_id.count);
	for (struct node *node = TAILQ_FIRST(&fs->nodes); node; node = TAILQ_NEXT(node, all))
		put_node(fs, state, node);
	put_number(state, fs->names.count);
	for (struct node *node = TAILQ_FIRST(&fs->nodes); node; node = TAILQ_NEXT(node, all)) {
		for (struct name *name = LIST_FIRST(&node->names); name;
		     name = LIST_NEXT(name, of_node)) {
			put_number(state, name->dir->id);
			put_number(state, node->id);
			put_text(state, name->text);
		}
	}
	if (fs->lock_count)
		put_locks(fs, state);
}

/* After the first fault, numbers read as 0 and texts as empty. */
struct reader {
	const unsigned char *at, *end;
	const struct mount_grants *granted;
	bool bad;
};

static bool require(struct reader *in, bool condition)
{
	in->bad |= !condition;
	return !in->bad;
}

static uint64_t get_number(struct reader *in, uint64_t max)
{
	uint64_t number = 0;

	for (unsigned shift = 0; require(in, in->at < in->end && shift < 64); shift += 7) {
		number |= (uint64_t)(*in->at & 0x7f) << shift;
		if (!(*in->at++ & 0x80))
			break;
	}
	return require(in, number <= max) ? number : 0;
}

static char *get_text(struct reader *in, size_t max)
{
	size_t len = get_number(in, max);

	if (!require(in, len && len <= (size_t)(in->end - in->at) && !memchr(in->at, '\0', len)))
		return xstrdup("");
	in->at += len;
	return xstrndup((const char *)in->at - len, len);
}

static void get_texts(struct reader *in, struct strlist *texts)
{
	for (uint64_t left = get_number(in, GLOB_STEPS_MAX); left && !in->bad; left--)
		strlist_add_owned(texts, get_text(in, MIB));
}

static void get_patterns(struct reader *in, struct fs *fs, enum glob_kind kind)
{
	AUTO(strlist_release) struct strlist patterns = { 0 };
	struct err ignored = { 0 };

	get_texts(in, &patterns);
	for (size_t i = 0; i < patterns.count && !in->bad; i++)
		require(in, globs_add(&fs->globs, kind, patterns.items[i], &ignored));
}

/* A folder that is not granted now gets a path that opens nothing. */
static char *get_folder(struct reader *in)
{
	AUTO(free) char *digest = get_text(in, NAME_MAX);

	for (size_t i = 0; i < in->granted->count; i++)
		if (streq(digest, folder_digest(&in->granted->specs[i]).text))
			return xstrdup(in->granted->specs[i].host_path);
	return xstrdup("/dev/null");
}

/* What the guest may do in a git directory is decided by the grants of now. */
static void tie_git_dir(const struct reader *in, struct mount_spec *spec)
{
	for (size_t i = 0; i < in->granted->count; i++) {
		const struct mount_spec *now = &in->granted->specs[i];

		if (now->work_tree && streq(now->name, spec->name))
			mount_spec_tie(spec, now->work_tree, now->own_git_dir);
	}
}

static void get_share(struct reader *in, struct fs *fs)
{
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };
	uint64_t root_id = get_number(in, fs->last_node);
	uint64_t mode = get_number(in, UINT32_MAX);

	spec.read_only = mode != MOUNT_READ_WRITE;
	spec.copy_on_write = mode >= MOUNT_COPY_ON_WRITE;
	spec.cow_owner = spec.copy_on_write ? (uint32_t)(mode - MOUNT_COPY_ON_WRITE) : 0;
	spec.name = get_text(in, MOUNT_NAME_MAX + strlen(MOUNT_GIT_SUFFIX));
	spec.host_path = get_folder(in);
	get_texts(in, &spec.targets);
	tie_git_dir(in, &spec);
	if (require(in, root_id > HUB_NODE && !node_by_id(fs, root_id) && spec.targets.count))
		share_new(fs, &spec, root_id);
}

static void get_node(struct reader *in, struct fs *fs)
{
	uint64_t id = get_number(in, fs->last_node);
	struct node *root = node_by_id(fs, get_number(in, fs->last_node));
	uint64_t lookups = get_number(in, COUNTER_MAX);
	uint64_t flags = get_number(in, UINT64_MAX);
	struct node *node = node_by_id(fs, id);
	struct identity identity;

	identity.ino = get_number(in, UINT64_MAX);
	identity.birth = get_number(in, UINT64_MAX);
	identity.device = (uint32_t)get_number(in, UINT32_MAX);
	identity.type = (uint32_t)get_number(in, S_IFMT);
	if (!require(in, id > HUB_NODE && root && node_is_root(root)) ||
	    !require(in, !node || (node == root && S_ISDIR(identity.type))) ||
	    !require(in, !(flags & FLAG_GUEST_ONLY) || (!node && S_ISDIR(identity.type))))
		return;
	if (node)
		node_set_identity(fs, node, identity);
	else
		node = node_new(fs, root->share, id, identity);
	node->lookups = lookups;
	node->guest_only = flags & FLAG_GUEST_ONLY;
	node->removed = flags & FLAG_REMOVED;
	node->stamp_is_fresh = flags & FLAG_FRESH;
	node->told_absent = flags & FLAG_TOLD_ABSENT ? UINT64_MAX : 0;
	node->stamp.size = get_number(in, UINT64_MAX);
	node->stamp.mtime = get_number(in, UINT64_MAX);
	node->stamp.ctime = get_number(in, UINT64_MAX);
	node->stamp.mode = (uint32_t)get_number(in, UINT32_MAX);
	node->stamp.nlink = (uint32_t)get_number(in, UINT32_MAX);
}

static void get_name(struct reader *in, struct fs *fs)
{
	struct node *dir = node_by_id(fs, get_number(in, fs->last_node));
	struct node *node = node_by_id(fs, get_number(in, fs->last_node));
	AUTO(free) char *text = get_text(in, NAME_MAX);

	if (require(in, dir && node && node_is_dir(dir) && dir->share == node->share) &&
	    require(in, !strchr(text, '/') && !streq(text, ".") && !streq(text, "..")) &&
	    require(in, !name_find(fs, dir, text) && !node_contains(node, dir)) &&
	    require(in, !node_is_dir(node) || LIST_EMPTY(&node->names)))
		name_add(fs, dir, text, node);
}

static void get_lock(struct reader *in, struct fs *fs)
{
	struct node *node = node_by_id(fs, get_number(in, fs->last_node));
	bool lost = get_number(in, 1);
	struct files_lock lock;

	lock.owner = get_number(in, UINT64_MAX);
	lock.start = get_number(in, UINT64_MAX);
	lock.end = get_number(in, UINT64_MAX);
	lock.type = (uint32_t)get_number(in, UINT32_MAX);
	lock.kind = (uint32_t)get_number(in, UINT32_MAX);
	lock.pid = (uint32_t)get_number(in, UINT32_MAX);
	lock.thread = (uint32_t)get_number(in, UINT32_MAX);
	if (require(in, node))
		require(in, locks_restore(fs, node, &lock, lost));
}

static void get_list(struct reader *in, struct fs *fs, uint64_t max,
		     void (*get_item)(struct reader *in, struct fs *fs))
{
	for (uint64_t left = get_number(in, max); left && !in->bad; left--)
		get_item(in, fs);
}

static void get_device(struct reader *in, struct fs *fs)
{
	fs->devices[fs->device_count++] = get_number(in, UINT64_MAX);
}

/* A share is whatever directory is at its path now. */
static void recheck_root(struct fs *fs, struct share *share)
{
	struct identity *saved = &share->root->identity;
	struct host_stat st;

	if (share->root_fd < 0 || !host_stat(share->root_fd, "", &st)) {
		report_warning("mount '%s' is unusable: %s is gone", share->spec.name,
			       share->spec.host_path);
		return;
	}

	/* A device may get another number when the host restarts. */
	if (saved->ino == st.ino && saved->birth == st.birth && saved->device < fs->device_count)
		fs->devices[saved->device] = st.device;
	node_set_identity(fs, share->root, identity_of(fs, &st));
}

void fs_recheck(struct fs *fs)
{
	for (size_t i = 0; i < fs->share_count; i++)
		recheck_root(fs, fs->shares[i]);
	fs->changes_lost = true;
	sweep_polled(fs);

	/* Nothing holds a file without a name any more, so its pages must not outlive it. */
	for (struct node *node = TAILQ_FIRST(&fs->nodes); node; node = TAILQ_NEXT(node, all))
		if (LIST_EMPTY(&node->names) && !node_is_root(node))
			drop_cached(fs, node);
}

bool fs_read_state(struct fs *fs, const void *state, size_t len, const struct mount_grants *granted,
		   struct err *err)
{
	struct reader in = { state, (const unsigned char *)state + len, granted };

	if (require(&in, len > strlen(MAGIC) && memcmp(state, MAGIC, strlen(MAGIC)) == 0))
		in.at += strlen(MAGIC);

	uint64_t version = get_number(&in, UINT64_MAX);

	if (version > STATE_VERSION) {
		err_set(err, ERR_INVALID, "cannot restore the mounts: a newer esq saved them");
		return err_hint(err, "upgrade esq");
	}
	require(&in, version == STATE_VERSION);
	fs->last_node = get_number(&in, COUNTER_MAX);
	fs->last_token = get_number(&in, COUNTER_MAX);
	get_patterns(&in, fs, GLOB_GUEST_ONLY);
	get_patterns(&in, fs, GLOB_HIDE);
	get_list(&in, fs, FS_DEVICES_MAX, get_device);
	get_list(&in, fs, MOUNTS_MAX, get_share);
	get_list(&in, fs, fs->limits.nodes + MOUNTS_MAX, get_node);
	get_list(&in, fs, fs->limits.nodes, get_name);
	if (in.at < in.end)
		get_list(&in, fs, FS_LOCKS_MAX + 1, get_lock);
	if (!require(&in, in.at == in.end && fs->last_node >= HUB_NODE))
		return err_set(err, ERR_INVALID,
			       "cannot restore the mounts: their state is damaged");
	return true;
}
