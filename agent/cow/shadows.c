#include "agent/cow/shadows.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#define SHADOWS_FILE "shadows"
#define SHADOWS_DRAFT "shadows.new"

#define WANT_BIRTH 0x800 /* STATX_BTIME */

struct shadow {
	char *path;
	uint64_t since;
	bool existed;
};

struct shadows {
	struct shadow *items;
	size_t count, capacity;
};

/* Takes the path over. */
static void add(struct shadows *shadows, struct shadow shadow)
{
	if (shadows->count == shadows->capacity) {
		shadows->capacity = 2 * shadows->capacity + 16;
		shadows->items = xreallocarray(shadows->items, shadows->capacity, sizeof(shadow));
	}
	shadows->items[shadows->count++] = shadow;
}

static void auto_shadows_release(struct shadows *shadows)
{
	for (size_t i = 0; i < shadows->count; i++)
		free(shadows->items[i].path);
	free(shadows->items);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct shadow *)a)->path, ((const struct shadow *)b)->path);
}

static void sort(struct shadows *shadows)
{
	if (shadows->count)
		qsort(shadows->items, shadows->count, sizeof(struct shadow), by_path);
}

/* The shadow of the path, or of the nearest directory above it, among the first count. */
static struct shadow *find(const struct shadows *shadows, size_t count, const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	const struct shadow key = { .path = copy };

	while (count) {
		struct shadow *found = bsearch(&key, shadows->items, count, sizeof(key), by_path);
		char *slash = strrchr(copy, '/');

		if (found || !slash)
			return found;
		*slash = '\0';
	}
	return NULL;
}

static void load(const struct layers *layers, struct shadows *shadows, struct buf *stored)
{
	AUTO(close) int fd = openat(layers->store, SHADOWS_FILE, O_RDONLY | O_CLOEXEC);
	struct record record;

	read_to_end(fd, stored);
	for (size_t at = 0; record_parse(buf_str(stored) + at, stored->len - at, COW_RECORD_MAX,
					 &record) == PARSE_OK;
	     at += RECORD_HEADER_SIZE + record.size) {
		char *path = record_string(&record, COW_TAG_PATH);

		if (path)
			add(shadows, (struct shadow){ path, record_number(&record, COW_TAG_STAMP),
						      record_number(&record, COW_TAG_EXISTED) });
	}
}

static void encode(struct shadows *shadows, struct buf *out)
{
	size_t start = record_begin(out, COW_FORMAT);

	record_add_number(out, COW_TAG_STAMP, COW_VERSION);
	record_end(out, start);
	sort(shadows);
	for (size_t i = 0; i < shadows->count; i++) {
		start = record_begin(out, COW_SHADOW);
		record_add_string(out, COW_TAG_PATH, shadows->items[i].path);
		record_add_number(out, COW_TAG_STAMP, shadows->items[i].since);
		record_add_number(out, COW_TAG_EXISTED, shadows->items[i].existed);
		record_end(out, start);
	}
}

static bool store(const struct layers *layers, const struct buf *encoded)
{
	AUTO(close)
	int fd = openat(layers->store, SHADOWS_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
			0600);

	/* ext4 writes a file's content before a rename that replaces another. */
	return fd >= 0 && write(fd, encoded->data, encoded->len) == (ssize_t)encoded->len &&
	       renameat(layers->store, SHADOWS_DRAFT, layers->store, SHADOWS_FILE) == 0;
}

/* All removed names share one inode, whose birth says nothing of any. */
static uint64_t changed_at(int upper, const char *path, const struct stat *st)
{
	struct {
		uint32_t mask, before[19];
		int64_t birth_s;
		uint32_t birth_ns, after[41];
	} extended;

	if (is_whiteout(st) ||
	    syscall(SYS_statx, upper, path, AT_SYMLINK_NOFOLLOW, WANT_BIRTH, &extended) < 0 ||
	    !(extended.mask & WANT_BIRTH))
		return time_ns(st->st_ctim);
	return time_ns((struct timespec){ extended.birth_s, extended.birth_ns });
}

static bool host_has_file(const struct layers *layers, const char *path)
{
	struct stat st;

	return stat_in(layers->lower, path, &st) && !S_ISDIR(st.st_mode);
}

struct walk {
	const struct layers *layers;
	uint64_t seen_at;
	struct shadows old, now;
};

static void note(struct walk *walk, const char *path, const struct stat *st)
{
	const struct layers *layers = walk->layers;
	const struct shadow *old = find(&walk->old, walk->old.count, path);
	struct shadow shadow = { .path = xstrdup(path) };

	if (old) {
		shadow.since = old->since;
		shadow.existed =
			strcmp(old->path, path) == 0 ? old->existed : host_has_file(layers, path);
	} else {
		uint64_t changed = changed_at(layers->upper, path, st);

		shadow.since = MAX(changed, walk->seen_at);
		shadow.existed = host_has_file(layers, path);
	}
	add(&walk->now, shadow);
}

static bool is_merged(const struct layers *layers, const char *path)
{
	return !has_xattr(layers->upper, path, XATTR_OPAQUE) &&
	       !has_xattr(layers->upper, path, XATTR_REDIRECT) && is_dir_in(layers->lower, path);
}

/* A tree that is all the guest's has one shadow, so its size does not matter. */
static void walk_dir(struct walk *walk, const char *dir)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct stat st;

	list_in(walk->layers->upper, dir, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		if (!stat_in(walk->layers->upper, paths.items[i], &st))
			continue;
		if (S_ISDIR(st.st_mode) && is_merged(walk->layers, paths.items[i]))
			walk_dir(walk, paths.items[i]);
		else
			note(walk, paths.items[i], &st);
	}
}

/* A file may have been in shadow for longer than the directory that has since been removed. */
static void keep_covered(struct walk *walk)
{
	size_t count = walk->now.count;

	sort(&walk->now);
	for (size_t i = 0; i < walk->old.count; i++) {
		struct shadow old = walk->old.items[i];
		const struct shadow *cover = find(&walk->now, count, old.path);

		if (cover && strcmp(cover->path, old.path) != 0)
			add(&walk->now,
			    (struct shadow){ xstrdup(old.path), old.since, old.existed });
	}
}

bool shadows_update(const struct layers *layers, struct buf *out)
{
	struct walk walk = { .layers = layers, .seen_at = layers_seen_at(layers) };
	AUTO(buf_release) struct buf stored = { 0 };
	AUTO(buf_release) struct buf encoded = { 0 };

	load(layers, &walk.old, &stored);
	walk_dir(&walk, "");
	keep_covered(&walk);
	encode(&walk.now, &encoded);

	bool same = stored.len ? stored.len == encoded.len &&
					 memcmp(stored.data, encoded.data, stored.len) == 0
			       : !walk.now.count;

	auto_shadows_release(&walk.old);
	auto_shadows_release(&walk.now);
	if (out)
		buf_add(out, encoded.data, encoded.len);
	return same || store(layers, &encoded);
}

bool shadows_restart(const struct layers *layers, const struct strlist *paths, uint64_t time)
{
	AUTO(shadows_release) struct shadows shadows = { 0 };
	AUTO(buf_release) struct buf bytes = { 0 };

	load(layers, &shadows, &bytes);

	size_t count = shadows.count;

	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		struct shadow *old = find(&shadows, count, path);
		bool existed = host_has_file(layers, path);

		if (old && strcmp(old->path, path) == 0)
			*old = (struct shadow){ old->path, time, existed };
		else if (old)
			add(&shadows, (struct shadow){ xstrdup(path), time, existed });
	}
	buf_truncate(&bytes, 0);
	encode(&shadows, &bytes);
	return store(layers, &bytes);
}
