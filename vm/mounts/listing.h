/* The directories that the guest is in the middle of reading. */
#ifndef ESQ_VM_MOUNTS_LISTING_H
#define ESQ_VM_MOUNTS_LISTING_H

#include "vm/mounts/reach.h"

struct listing_item {
	uint64_t offset;
	const char *name;
};

struct listing {
	const struct node *dir;
	struct strlist names;
	struct listing_item *items; /* one for each name */
};

void listing_free(struct listing *listing);
DEFINE_AUTO(listing_free, struct listing *)

/* The server keeps the latest few between requests. The caller owns one that it takes out. */
struct listing *listing_take(struct fs *fs, const struct node *dir);
void listing_keep(struct fs *fs, struct listing *listing);
void listing_drop(struct fs *fs, const struct node *dir);

/* A directory's lone_lookups, once there is no point in counting them. */
#define LISTED UINT8_MAX

/*
 * Once the guest asks for name after name in a directory, has the relay read all of them at once,
 * and those of the next directories if it goes from one to the next.
 * Returns whether the reply should wait for that, or else the asker would outrun it.
 */
bool listing_count_lookup(struct fs *fs, const struct dir *dir);

/* After reading a file the guest asks for its attributes again. A listing gives all at once. */
void listing_count_read(struct node *file);
void listing_count_getattr(struct fs *fs, const struct dir *dir, struct node *file);

#endif
