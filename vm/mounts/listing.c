#include "vm/mounts/listing.h"

#include <limits.h>

#include "util/text.h"

#define LOOKUPS_BEFORE_LISTING 2
#define READS_BEFORE_LISTING 6
#define LIST_AHEAD_DIR_SIZE_MAX (32 * KIB)
#define NEIGHBOURS_MAX 1024
#define NEIGHBOURS_PER_VISIT 4
#define NEIGHBOURS_AHEAD_MAX 16
#define NEIGHBOUR_SIZE_MAX (8 * KIB)

void listing_free(struct listing *listing)
{
	if (!listing)
		return;
	strlist_release(&listing->names);
	free(listing->items);
	free(listing);
}

struct listing *listing_take(struct fs *fs, const struct node *dir)
{
	for (size_t i = 0; i < FS_LISTINGS_MAX; i++)
		if (fs->listings[i] && fs->listings[i]->dir == dir)
			return take_ptr(&fs->listings[i]);
	return NULL;
}

void listing_drop(struct fs *fs, const struct node *dir)
{
	listing_free(listing_take(fs, dir));
}

/* Pushes the others back, as far as the first gap or off the end. */
void listing_keep(struct fs *fs, struct listing *listing)
{
	for (size_t i = 0; i < FS_LISTINGS_MAX && listing; i++) {
		struct listing *older = fs->listings[i];

		fs->listings[i] = listing;
		listing = older;
	}
	listing_free(listing);
}

static bool list_ahead(struct fs *fs, const struct node *dir, uint64_t size)
{
	AUTO(free) char *path = node_path(dir);
	AUTO(free) char *in_hub = path ? xasprintf("%s%s", dir->share->id, path) : NULL;

	if (!in_hub || strlen(in_hub) >= GUEST_PATH_MAX || size > LIST_AHEAD_DIR_SIZE_MAX)
		return false;
	fs_order(fs, FILES_LIST_AHEAD, dir->id, 0, STRINGS(in_hub));
	return true;
}

static int by_text(const void *a, const void *b)
{
	const struct name *const *left = a, *const *right = b;

	return strcmp((*left)->text, (*right)->text);
}

/* The directories among the first NEIGHBOURS_MAX known names, sorted. Returns how many. */
static size_t find_subdirectories(const struct node *dir, const struct name **found)
{
	size_t count = 0, seen = 0;

	for (const struct name *name = LIST_FIRST(&dir->children); name && seen++ < NEIGHBOURS_MAX;
	     name = LIST_NEXT(name, in_dir))
		if (node_is_dir(name->node) && !name->node->guest_only)
			found[count++] = name;
	qsort((void *)found, count, sizeof(const struct name *), by_text);
	return count;
}

/*
 * git visits directories in the order of their names. The longer the run of visited ones that ends
 * here, the more of those that follow are listed before the guest comes to them.
 */
static void list_neighbours_ahead(struct fs *fs, const struct node *dir)
{
	const struct name *names[NEIGHBOURS_MAX];
	size_t count = node_parent(dir) ? find_subdirectories(node_parent(dir), names) : 0;
	size_t at = 0, run = 0;

	for (; at < count && names[at]->node != dir; at++)
		run = names[at]->node->lone_lookups ? run + 1 : 0;

	size_t end = MIN(count, at + 1 + MIN(run * NEIGHBOURS_PER_VISIT, NEIGHBOURS_AHEAD_MAX));

	while (++at < end) {
		struct node *next = names[at]->node;

		if (!next->lone_lookups && next->stamp.size <= NEIGHBOUR_SIZE_MAX &&
		    list_ahead(fs, next, next->stamp.size))
			next->lone_lookups = LOOKUPS_BEFORE_LISTING;
	}
}

bool listing_count_lookup(struct fs *fs, const struct dir *dir)
{
	struct node *node = dir->node;

	if (node->lone_lookups != LISTED && ++node->lone_lookups == LOOKUPS_BEFORE_LISTING) {
		/* Its own listing comes last, so that the asker waits for them all. */
		list_neighbours_ahead(fs, node);
		node->awaits_listing = list_ahead(fs, node, dir->st.size);
	}
	return node->awaits_listing;
}

void listing_count_read(struct node *file)
{
	struct node *dir = node_parent(file);

	if (dir && !file->was_read && dir->files_read < UINT8_MAX)
		dir->files_read++;
	file->was_read = true;
}

void listing_count_getattr(struct fs *fs, const struct dir *dir, struct node *file)
{
	if (file->was_read && dir->node && dir->node->files_read &&
	    --dir->node->files_read >= READS_BEFORE_LISTING) {
		dir->node->files_read = 0;
		list_ahead(fs, dir->node, dir->st.size);
	}
	file->was_read = false;
}
