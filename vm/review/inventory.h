/* What the guest says that it has changed (mux/cow.h). Nothing in it is trusted. */
#ifndef ESQ_VM_REVIEW_INVENTORY_H
#define ESQ_VM_REVIEW_INVENTORY_H

#include "mux/cow.h"
#include "util/err.h"

#define INVENTORY_MAX_BYTES (128 * MIB)
#define INVENTORY_MAX_ENTRIES 1000000
#define INVENTORY_MAX_DEPTH 256

/* An entry or a shadow. */
struct listed {
	char *path;
	uint64_t size, stamp;
	uint32_t mode;
	bool opaque, incomplete;
	struct cow_base base; /* a shadow's */
};

struct listed_set {
	struct listed *items; /* in tree order */
	size_t count, capacity;
};

/* Zero is empty. Each entry's path is tidy and lies in a directory that is listed too. */
struct inventory {
	struct listed_set entries, shadows;
	uint64_t version; /* the COW_VERSION of the agent, or 0 */

	/* Whether a git directory outside the folder has new objects: its own, or a submodule's. */
	bool outer_objects, outer_submodule_objects;
};

/* Release it after a failure too. */
bool inventory_parse(struct inventory *inventory, const char *data, size_t len, struct err *err);
void inventory_release(struct inventory *inventory);
#define auto_inventory_release inventory_release

const struct listed *listed_find(const struct listed_set *set, const char *path);

/* The same, or else the nearest directory above the path. */
const struct listed *listed_find_above(const struct listed_set *set, const char *path);

/* Appends a COW_ENTRY for a task's input. */
void listed_encode(struct buf *out, const char *path, uint64_t stamp);
void listed_encode_agreed(struct buf *out, const char *path, uint64_t stamp,
			  const struct cow_base *base);

/* Like strcmp, but all that is in a directory follows it at once. */
int tree_compare(const char *a, const char *b);

/* Whether it is relative, within those limits, and has no name that is empty, . or .. */
bool tree_is_tidy(const char *path, size_t max_depth, size_t max_name);

/* Whether path is top or lies below it. Both are relative; "" is above all. */
bool tree_holds(const char *top, const char *path);

#endif
