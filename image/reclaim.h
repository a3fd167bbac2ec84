/* Removing images, and what the cache no longer needs. */
#ifndef ESQ_IMAGE_RECLAIM_H
#define ESQ_IMAGE_RECLAIM_H

#include "image/catalog.h"

/* What went, or would go. */
struct reclaim {
	const struct store *store;
	bool dry_run; /* for reclaim_garbage */
	cJSON *removed; /* an array, which gets { kind, name, path, sizeBytes } for each */
	uint64_t freed_bytes;
};

/*
 * Removes an image with its warm snapshots, and an imported one with the images prepared from it.
 * Without force, one that is in use or that a save lies over is ERR_CONFLICT.
 */
bool reclaim_image(struct reclaim *reclaim, const struct catalog *catalog,
		   const struct catalog_item *item, bool force, struct err *err);

/*
 * Removes leftovers, whatever has lost its image, and snapshots, steps and other releases'
 * downloads that were last used before `unused_since`. With `all`, the rest of the cache too. What
 * is in use or cannot be rebuilt always stays, as does anything that esq did not make.
 */
bool reclaim_garbage(struct reclaim *reclaim, int64_t unused_since, bool all, struct err *err);

#define SNAPSHOTS_MAX_BYTES (8 * GIB)

/*
 * Keeps the cache from growing for ever. The snapshots used last stay, as many as fit in max_bytes,
 * but only a few that have been idle for a day. One that is in use stays in any case.
 */
void reclaim_old_snapshots(const struct store *store, uint64_t max_bytes);

#endif
