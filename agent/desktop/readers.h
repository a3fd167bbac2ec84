/* The programs that read an input device. Linux never makes a writer wait for them; this does. */
#ifndef ESQ_AGENT_DESKTOP_READERS_H
#define ESQ_AGENT_DESKTOP_READERS_H

#include "util/mem.h"

struct reader {
	pid_t pid;
	int pidfd;
	int number; /* of its descriptor */
};

/* They last as long as the task's process. */
struct readers {
	struct reader *items;
	size_t count;
};

struct readers readers_find(const char *device);

/* Blocks until none has an unread event. False, with a message, if one takes too long. */
bool readers_wait(const struct readers *readers);

#endif
