/* Pairs each added file with a removed one of the same content, so that a patch is short. */
#include "util/files.h"
#include "util/text.h"
#include "vm/review/changes.h"

/* Keeps the time in proportion when many files have one size. */
#define TRIES_MAX 4

struct removed {
	struct change **items; /* by size, then name, then path */
	size_t count;
};

static bool is_only(const struct change *change, char letter)
{
	return change_is_pending(change) && change->hold == HOLD_NONE && !change->ignored_len &&
	       change_letter(change) == letter && S_ISREG(change->old_mode | change->new_mode);
}

static int compare(const struct change *gone, uint64_t size, const char *name)
{
	if (gone->old_size != size)
		return gone->old_size < size ? -1 : 1;
	return strcmp(path_name(gone->path), name);
}

static int by_size_and_name(const void *a, const void *b)
{
	const struct change *left = *(struct change *const *)a, *right = *(struct change *const *)b;
	int order = compare(left, right->old_size, path_name(right->path));

	return order ? order : tree_compare(left->path, right->path);
}

static size_t first_from(const struct removed *removed, uint64_t size, const char *name)
{
	size_t low = 0, high = removed->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare(removed->items[middle], size, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void pair(struct change *added, struct removed *removed, const char *name,
		 struct folder *folder)
{
	size_t first = first_from(removed, added->size, name);

	for (size_t i = first; i < MIN(first + TRIES_MAX, removed->count) && !added->twin; i++) {
		struct change *gone = removed->items[i];
		AUTO(buf_release) struct buf old = { 0 };

		if (gone->old_size != added->size ||
		    !folder_read(folder, gone->path, gone->old_mode, &old, &(struct err){ 0 }) ||
		    old.len != added->size || memcmp(old.data, added->data, old.len) != 0)
			continue;
		added->twin = gone;
		gone->twin = added;
		memmove(removed->items + i, removed->items + i + 1,
			(--removed->count - i) * sizeof(struct change *));
	}
}

void changes_pair_renames(struct changes *changes, struct folder *folder)
{
	AUTO(free) struct change **items = xcalloc(changes->count + 1, sizeof(struct change *));
	struct removed removed = { items };

	for (size_t i = 0; i < changes->count; i++)
		if (is_only(&changes->items[i], 'D') && changes->items[i].old_size)
			items[removed.count++] = &changes->items[i];
	qsort(items, removed.count, sizeof(struct change *), by_size_and_name);
	for (size_t i = 0; i < changes->count; i++) {
		struct change *added = &changes->items[i];

		if (!is_only(added, 'A'))
			continue;
		pair(added, &removed, path_name(added->path), folder);
		pair(added, &removed, "", folder);
	}
}
