/* The one FUSE connection. Its top directory, the hub, has a directory for each share. */
#ifndef ESQ_AGENT_FUSE_HUB_H
#define ESQ_AGENT_FUSE_HUB_H

#include <sys/types.h>

#include "mux/files.h"

#define HUB_PARENT "/run/esq/files"
#define HUB_PATH HUB_PARENT "/hub"

/* Mounts the hub with no word to the host. Returns the FUSE device, or -1 without FUSE. */
int hub_connect(void);

/* How many requests have no reply yet. Never waits. */
unsigned hub_count_requests(void);

/* Whether the descriptor is of a file in the hub, by whatever mount. Never waits. */
bool hub_holds(int fd);
dev_t hub_device(void);

/* Answers a request without the host. */
void hub_reply(uint64_t unique, int error, const void *body, size_t size);

/* The rest wait for replies to requests, so the threads that carry those must not call them. */

/*
 * Returns once the host has the pages that are being written back. Neither syncfs nor, before Linux
 * 6.16, munmap waits for those.
 */
void hub_await_requests(void);

void hub_drop_name(uint64_t dir, const char *name);
void hub_drop_attributes(uint64_t node, uint64_t dir);
void hub_drop_content(uint64_t node, uint64_t dir);
void hub_drop_listing(uint64_t node, uint64_t dir);

#endif
