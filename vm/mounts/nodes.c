#include "vm/mounts/nodes.h"

#include "util/clock.h"
#include "util/text.h"

#define TRIM_INTERVAL_MS 1000

/* File times advance by clock ticks, or on some file systems by whole seconds. */
#define TICK_NS (20 * NS_PER_MS)
#define COARSE_TICK_NS (2 * NS_PER_S)

static uint32_t device_index(struct fs *fs, uint64_t device)
{
	for (uint32_t i = 0; i < fs->device_count; i++)
		if (fs->devices[i] == device)
			return i;
	if (fs->device_count == FS_DEVICES_MAX)
		return FS_DEVICES_MAX + (uint32_t)(device % INT32_MAX);
	fs->devices[fs->device_count] = device;
	return fs->device_count++;
}

struct identity identity_of(struct fs *fs, const struct host_stat *st)
{
	return (struct identity){
		.ino = st->ino,
		.birth = st->birth,
		.device = device_index(fs, st->device),
		.type = st->mode & S_IFMT,
	};
}

bool node_is(struct fs *fs, const struct node *node, const struct host_stat *st)
{
	struct identity identity = identity_of(fs, st);

	return !node->guest_only && memcmp(&node->identity, &identity, sizeof(identity)) == 0;
}

struct node *node_by_id(const struct fs *fs, uint64_t id)
{
	struct table_entry *entry = table_find(&fs->by_id, id);

	return entry ? OWNER_OF(entry, struct node, by_id) : NULL;
}

struct node *node_by_stat(struct fs *fs, const struct share *share, const struct host_stat *st)
{
	for (struct table_entry *entry = table_find(&fs->by_identity, st->ino); entry;
	     entry = table_find_next(entry)) {
		struct node *node = OWNER_OF(entry, struct node, by_identity);

		/* With no descriptor to keep it, a removed file's inode number goes to a new one.
		 */
		if (node->share == share && node_is(fs, node, st) &&
		    (!node->removed || node->fd >= 0))
			return node;
	}
	return NULL;
}

struct node *node_new(struct fs *fs, struct share *share, uint64_t id, struct identity identity)
{
	struct node *node = xmalloc(sizeof(*node));

	*node = (struct node){
		.id = id,
		.share = share,
		.identity = identity,
		.watch = -1,
		.fd = -1,
	};
	TAILQ_INSERT_TAIL(&fs->nodes, node, all);
	table_add(&fs->by_id, &node->by_id, id);
	table_add(&fs->by_identity, &node->by_identity, identity.ino);
	return node;
}

void node_set_identity(struct fs *fs, struct node *node, struct identity identity)
{
	table_remove(&fs->by_identity, &node->by_identity);
	node->identity = identity;
	table_add(&fs->by_identity, &node->by_identity, identity.ino);
}

bool nodes_have_room(struct fs *fs)
{
	size_t count = MAX(fs->by_id.count, fs->names.count);

	if (count >= fs->limits.nodes - fs->limits.nodes / 4 &&
	    now_ms() - fs->trimmed_at >= TRIM_INTERVAL_MS) {
		fs->trimmed_at = now_ms();
		fs_order(fs, FILES_TRIM, 0, 0, NULL);
	}
	return count < fs->limits.nodes;
}

static struct stamp stamp_of(const struct host_stat *st)
{
	return (struct stamp){
		.size = st->size,
		.mtime = timespec_ns(st->mtime),
		.ctime = timespec_ns(st->ctime),
		.mode = st->mode,
		.nlink = st->nlink,
	};
}

bool node_stamp_differs(const struct node *node, const struct host_stat *st)
{
	struct stamp stamp = stamp_of(st);

	return memcmp(&node->stamp, &stamp, sizeof(stamp)) != 0;
}

bool stamp_is_fresh_at(const struct stamp *stamp, int64_t wall_ns)
{
	int64_t tick = stamp->ctime % NS_PER_S ? TICK_NS : COARSE_TICK_NS;

	return (int64_t)stamp->ctime > wall_ns - tick;
}

void node_stamp(struct node *node, const struct host_stat *st)
{
	node->stamp = stamp_of(st);
	node->stamp_is_fresh = stamp_is_fresh_at(&node->stamp, st->asked_ns);
}

void node_stamp_own(struct node *node, const struct host_stat *st)
{
	node->stamp = stamp_of(st);
	node->stamp_is_fresh = true;
}

uint64_t node_ino(const struct node *node)
{
	if (node->guest_only)
		return ~node->id;
	return node->identity.ino ^ (uint64_t)node->identity.device << 48;
}

struct node *node_parent(const struct node *node)
{
	return LIST_EMPTY(&node->names) ? NULL : LIST_FIRST(&node->names)->dir;
}

int node_chain(const struct node *node, const struct name *chain[static DEPTH_MAX])
{
	int depth = 0;

	for (; !node_is_root(node); node = node_parent(node)) {
		if (LIST_EMPTY(&node->names) || depth == DEPTH_MAX) {
			errno = depth == DEPTH_MAX ? ENAMETOOLONG : ESTALE;
			return -1;
		}
		chain[depth++] = LIST_FIRST(&node->names);
	}
	return depth;
}

char *node_path(const struct node *node)
{
	const struct name *chain[DEPTH_MAX];
	struct buf path = { 0 };
	int depth = node_chain(node, chain);

	if (depth < 0)
		return NULL;
	while (depth--)
		buf_printf(&path, "/%s", chain[depth]->text);
	return buf_detach(&path);
}

/* Keyed, since the guest chooses the names. */
static uint64_t name_hash(const struct fs *fs, const struct node *dir, const char *text)
{
	uint64_t hash;

	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)text, strlen(text),
			 fs->name_key);
	return hash + dir->id;
}

struct name *name_find(const struct fs *fs, const struct node *dir, const char *text)
{
	for (struct table_entry *entry = table_find(&fs->names, name_hash(fs, dir, text)); entry;
	     entry = table_find_next(entry)) {
		struct name *name = OWNER_OF(entry, struct name, entry);

		if (name->dir == dir && streq(name->text, text))
			return name;
	}
	return NULL;
}

static uint64_t filter_bits(const struct fs *fs, const struct node *dir, const char *text)
{
	uint64_t hash = name_hash(fs, dir, text);

	return UINT64_C(1) << hash % 64 | UINT64_C(1) << hash / 64 % 64;
}

void name_tell_absent(const struct fs *fs, struct node *dir, const char *text)
{
	dir->told_absent |= filter_bits(fs, dir, text);
}

bool name_may_seem_absent(const struct fs *fs, const struct node *dir, const char *text)
{
	return !(filter_bits(fs, dir, text) & ~dir->told_absent);
}

static bool has_disputes(const struct fs *fs, const struct node *dir)
{
	return dir->disputed_until > fs->acknowledged[FILES_LANE_CACHE];
}

void name_dispute(const struct fs *fs, struct node *dir, const char *text)
{
	dir->disputed = (has_disputes(fs, dir) ? dir->disputed : 0) | filter_bits(fs, dir, text);
	dir->disputed_until = fs->last_token + 1;
}

bool name_is_agreed(const struct fs *fs, const struct node *dir, const char *text)
{
	return !has_disputes(fs, dir) || filter_bits(fs, dir, text) & ~dir->disputed;
}

bool node_contains(const struct node *node, const struct node *dir)
{
	if (!node_is_dir(node))
		return false;
	while (dir && dir != node)
		dir = node_parent(dir);
	return dir || node_is_root(node);
}

void name_add(struct fs *fs, struct node *dir, const char *text, struct node *node)
{
	size_t size = strlen(text) + 1;
	struct name *name = xmalloc(sizeof(*name) + size);

	name->dir = dir;
	name->node = node;
	memcpy(name->text, text, size);
	table_add(&fs->names, &name->entry, name_hash(fs, dir, text));
	LIST_INSERT_HEAD(&node->names, name, of_node);
	LIST_INSERT_HEAD(&dir->children, name, in_dir);
	node->removed = false;
}

void name_remove(struct fs *fs, struct name *name)
{
	table_remove(&fs->names, &name->entry);
	LIST_REMOVE(name, of_node);
	LIST_REMOVE(name, in_dir);
	free(name);
}
