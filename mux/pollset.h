/* The descriptors of one round of an event loop. Zero is an empty set. */
#ifndef ESQ_MUX_POLLSET_H
#define ESQ_MUX_POLLSET_H

#include <poll.h>

#include "util/mem.h"

struct pollset {
	struct pollfd *fds;
	size_t count, capacity;
};

/* Returns a slot for pollset_events. A negative descriptor gets slot 0, which never has events. */
static inline size_t pollset_add(struct pollset *set, int fd, int events)
{
	if (fd < 0)
		return 0;
	if (set->count == set->capacity) {
		set->capacity = set->capacity * 2 + 16;
		set->fds = xreallocarray(set->fds, set->capacity, sizeof(*set->fds));
	}
	set->fds[set->count++] = (struct pollfd){ .fd = fd, .events = (short)events };
	return set->count;
}

static inline int pollset_events(const struct pollset *set, size_t slot)
{
	return slot ? set->fds[slot - 1].revents : 0;
}

#endif
