/*
 * The images that Quicksand publishes as wheels. Some are a disk layer over another. Each becomes
 * a whole base image in the cache, which shares its parent's files through hard links.
 */
#ifndef ESQ_IMAGE_QUICKSAND_PUBLISHED_H
#define ESQ_IMAGE_QUICKSAND_PUBLISHED_H

#include "image/fetch/wheel.h"
#include "image/image.h"

#define PUBLISHED_GENERATIONS 3

struct published {
	const char *name; /* as Quicksand writes it into a save */
	const char *package;
	const char *distribution;
	const char *parent; /* NULL if it has a kernel and a whole disk */

	/* Newest first, and that is the default. Each lies over its parent's in the same place. */
	const char *releases[PUBLISHED_GENERATIONS];
	bool own_init;
	bool display;
};

struct release {
	const struct published *image;
	const struct arch *arch;
	struct wheel wheel; /* borrows its version from the name or the store */
};

/* By any of its spellings, with or without @VERSION. NULL if Quicksand has none of that name. */
const struct published *published_find(const char *name);

void published_add_names(struct strlist *names);

/* The release that such a name stands for. */
bool published_choose(const struct store *store, const char *name, const struct arch *arch,
		      struct release *release, struct err *err);

/* The release that this one lies over. */
bool published_choose_parent(const struct store *store, const struct release *child,
			     struct release *parent, struct err *err);

/* NAME@VERSION for a cache entry that has such an image's name, else NULL. The caller frees it. */
char *published_release_of_entry(const char *entry);

/* Whether the entry holds the default release of an image. */
bool published_is_default(const char *entry);

/* Whether the image is, or lies over, one whose desktop needs a screen. */
bool published_wants_display(const struct image *image);

/* Gets the release and its parents on first use, and holds it. */
struct image *published_open(const struct store *store, const struct release *release,
			     struct err *err);

#endif
