/* A list of open descriptors. Zero is an empty one. */
#ifndef ESQ_UTIL_FDLIST_H
#define ESQ_UTIL_FDLIST_H

#include "util/err.h"

struct fdlist {
	int *fds;
	size_t count;
};

/* The list then owns fd. Returns its index. */
size_t fdlist_add(struct fdlist *list, int fd);

/* Opens each path up to the NULL for reading. */
bool fdlist_open(struct fdlist *list, const char *const *paths, struct err *err);

/* Closes count descriptors from first on, and moves the later ones up. */
void fdlist_remove(struct fdlist *list, size_t first, size_t count);

void fdlist_close(struct fdlist *list);
#define auto_fdlist_close fdlist_close

#endif
