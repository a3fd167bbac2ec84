#include "vm/mounts/ranges.h"

static bool overlap(const struct files_lock *one, const struct files_lock *other)
{
	return one->start <= other->end && other->start <= one->end;
}

const struct files_lock *ranges_blocker(const struct ranges *ranges, const struct files_lock *lock)
{
	for (size_t i = 0; i < ranges->count; i++) {
		const struct files_lock *held = &ranges->items[i];

		if (held->owner != lock->owner && overlap(held, lock) &&
		    (held->type == FILES_LOCK_WRITE || lock->type == FILES_LOCK_WRITE))
			return held;
	}
	return NULL;
}

static int by_start(const void *a, const void *b)
{
	const struct files_lock *left = a, *right = b;

	return (left->start > right->start) - (left->start < right->start);
}

void ranges_set(struct ranges *ranges, const struct files_lock *lock)
{
	struct files_lock *items = xcalloc(ranges->count + 2, sizeof(*items));
	struct files_lock joined = *lock;
	size_t count = 0;

	for (size_t i = 0; i < ranges->count; i++) {
		const struct files_lock *held = &ranges->items[i];

		if (held->owner != lock->owner || held->start > lock->end + 1 ||
		    lock->start > held->end + 1) {
			items[count++] = *held;
		} else if (held->type == lock->type) {
			joined.start = MIN(joined.start, held->start);
			joined.end = MAX(joined.end, held->end);
		} else {
			if (held->start < lock->start) {
				items[count] = *held;
				items[count++].end = lock->start - 1;
			}
			if (held->end > lock->end) {
				items[count] = *held;
				items[count++].start = lock->end + 1;
			}
		}
	}
	if (lock->type != FILES_LOCK_NONE)
		items[count++] = joined;
	qsort(items, count, sizeof(*items), by_start);
	free(ranges->items);
	*ranges = (struct ranges){ items, count };
}

bool ranges_have_owner(const struct ranges *ranges, uint64_t owner)
{
	for (size_t i = 0; i < ranges->count; i++)
		if (ranges->items[i].owner == owner)
			return true;
	return false;
}

bool ranges_next_gap(const struct ranges *ranges, struct files_lock *gap, uint64_t end)
{
	size_t i = 0;

	for (; i < ranges->count && ranges->items[i].start <= gap->start; i++)
		gap->start = MAX(gap->start, ranges->items[i].end + 1);
	gap->end = i < ranges->count ? MIN(end, ranges->items[i].start - 1) : end;
	return gap->start <= end;
}
