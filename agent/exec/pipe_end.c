#include "agent/exec/pipe_end.h"

#include <sys/ioctl.h>

#include "agent/exec/standby.h"

#define DISCARD_SIZE (64 * KIB)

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

		/* One that lingers is in the loop's own poll. */
		if (end->busy || (end->lingers && end->slot)) {
			link = &end->next;
			continue;
		}

		int events = pipe_end_events(end);

		if (end->lingers && !(events & POLLHUP)) {
			buf_release(&end->data);
			link = &end->next;
			continue;
		}
		*link = end->next;
		call_safely(end, events, destroy, NULL);
	}
}

void pipe_ends_watch(struct pollset *set)
{
	for (struct pipe_end *end = freed; end; end = end->next)
		end->slot = end->lingers && !end->busy ? pollset_add(set, end->fd, POLLIN) : 0;
}

static void discard(void *context)
{
	static char unread[DISCARD_SIZE];
	const struct pipe_end *end = context;

	(void)!read(end->fd, unread, sizeof(unread));
}

void pipe_ends_run(const struct pollset *set)
{
	for (struct pipe_end *end = freed; end; end = end->next) {
		int events = pollset_events(set, end->slot);

		if (events & POLLHUP)
			end->lingers = false;
		else if (events)
			pipe_end_call(end, events, discard);
	}
}
