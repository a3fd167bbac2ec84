/* Every image and save that a name reaches. Listing downloads nothing and counts as no use. */
#ifndef ESQ_IMAGE_CATALOG_H
#define ESQ_IMAGE_CATALOG_H

#include "image/image.h"
#include "util/json.h"

enum image_kind {
	IMAGE_SAVE,
	IMAGE_PREPARED,
	IMAGE_IMPORTED,
	IMAGE_DOWNLOADED,
};

struct catalog_item {
	enum image_kind kind;
	char *name; /* what --image takes */
	char *dir;
	char *base; /* what it lies over; NULL if nothing, or if that is unknown */
	struct image *image; /* NULL if it cannot be opened as things are; not held */
	char *problem; /* why not */
	cJSON *identity; /* a prepared image's, else NULL */
	bool orphan; /* its base is gone for good, or is now another build */
	bool foreign; /* another program wrote it */
	bool current; /* the image last prepared from this directory */
};

struct catalog {
	struct catalog_item *items;
	size_t count;
};

bool catalog_load(struct catalog *catalog, const struct store *store, struct err *err);
void catalog_release(struct catalog *catalog);
#define auto_catalog_release catalog_release

/*
 * By name, in --image's order, or by label or path. A save that only its path reaches joins the
 * catalog, which makes earlier pointers into it invalid.
 */
const struct catalog_item *catalog_find(struct catalog *catalog, const struct store *store,
					const char *name, struct err *err);

/* What `esq image ls --json` shows of an item. The caller owns it. */
cJSON *catalog_describe(const struct catalog_item *item);

/* The same with what `esq image inspect` adds. */
cJSON *catalog_describe_fully(const struct catalog_item *item);

#endif
