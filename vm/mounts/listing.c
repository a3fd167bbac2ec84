#include "vm/mounts/listing.h"

#include <limits.h>

#include "util/text.h"

#define LOOKUPS_BEFORE_LISTING 2
#define READS_BEFORE_LISTING 6
#define LIST_AHEAD_DIR_SIZE_MAX (32 * KIB)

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

static bool list_ahead(struct fs *fs, const struct dir *dir)
{
	AUTO(free) char *path = node_path(dir->node);
	AUTO(free) char *in_hub = path ? xasprintf("%s%s", dir->node->share->id, path) : NULL;

	if (!in_hub || strlen(in_hub) >= GUEST_PATH_MAX || dir->st.size > LIST_AHEAD_DIR_SIZE_MAX)
		return false;
	fs_order(fs, FILES_LIST_AHEAD, dir->node->id, 0, STRINGS(in_hub));
	return true;
}

bool listing_count_lookup(struct fs *fs, const struct dir *dir)
{
	struct node *node = dir->node;

	if (node->lone_lookups != LISTED && ++node->lone_lookups == LOOKUPS_BEFORE_LISTING)
		node->awaits_listing = list_ahead(fs, dir);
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
		list_ahead(fs, dir);
	}
	file->was_read = false;
}
