/* The relay's part in copy-on-write mounts. */
#ifndef ESQ_AGENT_COW_OVERLAYS_H
#define ESQ_AGENT_COW_OVERLAYS_H

#include "util/mem.h"

/* Shows lower at target, which exists, with the changes kept under key. Sets errno. */
bool overlay_mount(const char *lower, const char *key, const char *target);

/* Whether the path is in the `lower` of one of them. */
bool overlays_cover(const char *path);

/* One thread calls these around dropping what the host has changed. */
void overlays_before_drop(void);
void overlays_after_drops(void);

#endif
