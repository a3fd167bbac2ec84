/* The changes in a directory or a tree, as ENVD_EVENT records. */
#ifndef ESQ_AGENT_TASKS_ENVD_WATCH_H
#define ESQ_AGENT_TASKS_ENVD_WATCH_H

#include "agent/tasks/envd/call.h"

struct watch {
	int fd; /* poll it */
	const char *root;
	uint64_t flags;
	struct watched *directories; /* in the order of their ids */
	size_t count;
	const char *loss; /* once set, why some changes were not seen */
};

void watch_open(struct watch *watch, const struct envd_call *call);

/* Appends the next few events. False if there are none. Never blocks. */
bool watch_read(struct watch *watch, struct buf *out);

#endif
