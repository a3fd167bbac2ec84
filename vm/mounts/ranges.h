/* The locks of one kind that the guest's programs hold on one file. An owner's never overlap. */
#ifndef ESQ_VM_MOUNTS_RANGES_H
#define ESQ_VM_MOUNTS_RANGES_H

#include "mux/files.h"

struct ranges {
	struct files_lock *items; /* in the order of their starts */
	size_t count;
};

static inline bool range_covers(const struct files_lock *lock, uint64_t byte)
{
	return lock->start <= byte && byte <= lock->end;
}

/* Another owner's lock that stands in the way, or NULL. */
const struct files_lock *ranges_blocker(const struct ranges *ranges, const struct files_lock *lock);

/* Makes the lock all that its owner has in its range. That adds two items at most. */
void ranges_set(struct ranges *ranges, const struct files_lock *lock);

bool ranges_have_owner(const struct ranges *ranges, uint64_t owner);

/* Finds the first stretch from gap->start to end that nobody has locked. */
bool ranges_next_gap(const struct ranges *ranges, struct files_lock *gap, uint64_t end);

#endif
