#include "agent/cow/shadows.h"

#include <fcntl.h>
#include <search.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define SHADOWS_FILE "shadows"
#define SHADOWS_DRAFT "shadows.new"
#define BEHIND "behind" /* in the run directory, which has room when the disk has none */

/* The file is written anew once it has this many more records than twice the shadows. */
#define SPARE_RECORDS 1000

/* The tree's keys are the paths inside the shadows. */
static struct shadow *shadow_of(const void *node)
{
	return (struct shadow *)(*(char *const *)node - offsetof(struct shadow, path));
}

static int by_path(const void *a, const void *b)
{
	return strcmp(a, b);
}

struct shadow *shadows_find(const struct shadows *shadows, const char *path)
{
	const void *node = tfind(path, &shadows->tree, by_path);

	return node ? shadow_of(node) : NULL;
}

struct shadow *shadows_find_above(const struct shadows *shadows, const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	struct shadow *found = NULL;

	for (char *slash; !found && (slash = strrchr(copy, '/'));) {
		*slash = '\0';
		found = shadows_find(shadows, copy);
	}
	return found;
}

static struct shadow *put(struct shadows *shadows, const char *path, const struct cow_base *base)
{
	struct shadow *shadow = shadows_find(shadows, path);

	if (!shadow) {
		shadow = xcalloc(1, sizeof(*shadow) + strlen(path) + 1);
		memcpy(shadow->path, path, strlen(path) + 1);
		if (!tsearch(shadow->path, &shadows->tree, by_path))
			abort();
		shadows->count++;
	}
	shadow->base = *base;
	return shadow;
}

static void lift(struct shadows *shadows, struct shadow *shadow)
{
	tdelete(shadow->path, &shadows->tree, by_path);
	shadows->count--;
	free(shadow);
}

struct shadow *shadows_put(struct shadows *shadows, const char *path, const struct cow_base *base)
{
	cow_add_shadow(&shadows->pending, path, base);
	shadows->records++;
	return put(shadows, path, base);
}

void shadows_lift(struct shadows *shadows, struct shadow *shadow)
{
	size_t start = record_begin(&shadows->pending, COW_LIFTED);

	record_add_string(&shadows->pending, COW_TAG_PATH, shadow->path);
	record_end(&shadows->pending, start);
	shadows->records++;
	lift(shadows, shadow);
}

static _Thread_local struct shadow **listed;

static void list_one(const void *node, VISIT visit, int depth)
{
	(void)depth;
	if (visit == postorder || visit == leaf)
		*listed++ = shadow_of(node);
}

struct shadow **shadows_list(const struct shadows *shadows)
{
	struct shadow **all = listed = xcalloc(shadows->count + 1, sizeof(struct shadow *));

	twalk(shadows->tree, list_one);
	return all;
}

void shadows_release(struct shadows *shadows)
{
	while (shadows->tree)
		lift(shadows, shadow_of(shadows->tree));
	buf_release(&shadows->pending);
	*shadows = (struct shadows){ 0 };
}

static bool is_as_known(const struct shadows *shadows, const struct stat *st)
{
	return st->st_ino == shadows->file.st_ino && st->st_size == shadows->file.st_size &&
	       time_ns(st->st_ctim) == time_ns(shadows->file.st_ctim);
}

void shadows_load(struct shadows *shadows, const struct layers *layers)
{
	AUTO(close) int fd = openat(layers->store, SHADOWS_FILE, O_RDONLY | O_CLOEXEC);
	AUTO(buf_release) struct buf stored = { 0 };
	struct record record;
	struct stat st;

	if (fstat(fd, &st) < 0 || is_as_known(shadows, &st))
		return;
	shadows_release(shadows);
	shadows->file = st;
	read_to_end(fd, &stored);
	for (; record_parse(buf_str(&stored), stored.len, COW_RECORD_MAX, &record) == PARSE_OK &&
	       record.type;
	     buf_consume(&stored, RECORD_HEADER_SIZE + record.size), shadows->records++) {
		AUTO(free) char *path = record_string(&record, COW_TAG_PATH);
		struct cow_base base = cow_base_of(&record);

		if (path && record.type == COW_SHADOW)
			put(shadows, path, &base);
		else if (path && shadows_find(shadows, path))
			lift(shadows, shadows_find(shadows, path));
	}

	/* A crash has cut the last record short, and nothing can follow that. */
	if (stored.len)
		shadows->records = SIZE_MAX / 2;
}

void shadows_encode(const struct shadows *shadows, struct buf *out)
{
	AUTO(free) struct shadow **all = shadows_list(shadows);

	cow_add_format(out);
	for (size_t i = 0; i < shadows->count; i++)
		cow_add_shadow(out, all[i]->path, &all[i]->base);
}

static bool write_to(int dir, const char *name, int flags, const struct buf *bytes)
{
	AUTO(close) int fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);

	return write(fd, buf_str(bytes), bytes->len) == (ssize_t)bytes->len;
}

/* ext4 writes a file's content before a rename that replaces another. */
static bool write_anew(const struct shadows *shadows, int store)
{
	AUTO(buf_release) struct buf all = { 0 };

	shadows_encode(shadows, &all);
	return write_to(store, SHADOWS_DRAFT, O_TRUNC, &all) &&
	       renameat(store, SHADOWS_DRAFT, store, SHADOWS_FILE) == 0;
}

bool shadows_store(struct shadows *shadows, const struct layers *layers)
{
	bool anew = !shadows->file.st_ino || shadows->records > 2 * shadows->count + SPARE_RECORDS;

	if (!shadows->pending.len)
		return true;

	bool stored = anew ? write_anew(shadows, layers->store)
			   : write_to(layers->store, SHADOWS_FILE, O_APPEND, &shadows->pending);

	stat_in(layers->store, SHADOWS_FILE, &shadows->file);
	if (!stored) {
		shadows->records = SIZE_MAX / 2;
		mknodat(layers->run, BEHIND, S_IFREG, 0);
		return false;
	}
	if (anew) {
		shadows->records = shadows->count;
		unlinkat(layers->run, BEHIND, 0);
	}
	buf_release(&shadows->pending);
	return true;
}

bool shadows_are_behind(const struct layers *layers)
{
	return faccessat(layers->run, BEHIND, F_OK, 0) == 0;
}
