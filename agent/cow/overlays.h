/* The relay's part in copy-on-write mounts. */
#ifndef ESQ_AGENT_COW_OVERLAYS_H
#define ESQ_AGENT_COW_OVERLAYS_H

#include "util/mem.h"

/* Shows lower at target, which exists, with the changes kept under key. Sets errno. */
bool overlay_mount(const char *lower, const char *key, const char *target, uint64_t host_time);

/*
 * One thread calls these around dropping what the host has changed. host_time, unless it is 0, is
 * the host's clock before which nothing is left to drop.
 */
void overlays_before_drop(void);
void overlays_after_drops(uint64_t host_time);

#endif
