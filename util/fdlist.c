#include "util/fdlist.h"

#include <fcntl.h>

size_t fdlist_add(struct fdlist *list, int fd)
{
	list->fds = xreallocarray(list->fds, list->count + 1, sizeof(*list->fds));
	list->fds[list->count] = fd;
	return list->count++;
}

bool fdlist_open(struct fdlist *list, const char *const *paths, struct err *err)
{
	for (; *paths; paths++) {
		int fd = open(*paths, O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			return err_sys(err, errno, "cannot open %s", *paths);
		fdlist_add(list, fd);
	}
	return true;
}

void fdlist_remove(struct fdlist *list, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		close_fd(&list->fds[i]);
	list->count -= count;
	for (size_t i = first; i < list->count; i++)
		list->fds[i] = list->fds[i + count];
}

void fdlist_close(struct fdlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		close_fd(&list->fds[i]);
	free(list->fds);
	*list = (struct fdlist){ 0 };
}
