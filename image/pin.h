/* A sandbox's own copy of its image, which outlives the cache, the save and the imported image. */
#ifndef ESQ_IMAGE_PIN_H
#define ESQ_IMAGE_PIN_H

#include "image/image.h"

/*
 * Creates dir, whole and synced, with hard links to the image's files or else copies. If dir exists
 * it is left as it is.
 */
bool pin_create(const struct image *image, const char *dir, struct err *err);

/*
 * The same for a pin that is made at each start. Where that would take copies, one pin in the state
 * folder has them, for the image that was used last, and the others link to it.
 */
bool pin_create_often(const struct store *store, const struct image *image, const char *dir,
		      struct err *err);

/*
 * The image again, with the same id, so that it shares warm snapshots with the original. It holds
 * no lock. image_open does the same for the path of a pin below the store's state folder.
 */
struct image *pin_open(const char *dir, struct err *err);

bool pin_exists(const char *dir);

/* Where a sandbox keeps its pinned image; and that image's id, or NULL. The caller frees both. */
char *pinned_image_dir(const char *home);
char *pinned_image_id(const char *home);

#endif
