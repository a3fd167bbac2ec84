#include "agent/exec/pipe_end.h"

#include <sys/ioctl.h>

#include "agent/exec/standby.h"

static struct pipe_end *freed;

struct pipe_end *pipe_end_new(int fd)
{
	struct pipe_end *end = fd < 0 ? NULL : xmalloc(sizeof(*end));

	if (end)
		*end = (struct pipe_end){ .fd = fd };
	return end;
}

static void call_safely(struct pipe_end *end, int events, void (*call)(void *end),
			atomic_bool *busy)
{
	if (events & (POLLHUP | POLLERR))
		call(end);
	else
		standby_call(call, end, busy);
}

void pipe_end_call(struct pipe_end *end, int events, void (*call)(void *end))
{
	call_safely(end, events, call, &end->busy);
}

int pipe_end_events(const struct pipe_end *end)
{
	struct pollfd fd = { .fd = end->fd, .events = POLLIN };

	return poll(&fd, 1, 0) > 0 ? fd.revents : 0;
}

void pipe_end_free(struct pipe_end *end)
{
	if (!end)
		return;
	end->next = freed;
	freed = end;
}

static void destroy(void *context)
{
	struct pipe_end *end = context;

	/* Wait for the lock here. A child with a copy of the descriptor would wait in its close. */
	ioctl(end->fd, FIONREAD, &(int){ 0 });
	close(end->fd);
	buf_release(&end->data);
	free(end);
}

void pipe_ends_close(void)
{
	for (struct pipe_end **link = &freed; *link;) {
		struct pipe_end *end = *link;

		if (end->busy) {
			link = &end->next;
			continue;
		}
		*link = end->next;
		call_safely(end, pipe_end_events(end), destroy, NULL);
	}
}
