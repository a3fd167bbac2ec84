/* The relay's part in copy-on-write mounts. */
#ifndef ESQ_AGENT_COW_OVERLAYS_H
#define ESQ_AGENT_COW_OVERLAYS_H

#include "util/mem.h"

/* Shows lower at target, which exists, with the changes kept under key. Sets errno. */
bool overlay_mount(const char *lower, const char *key, const char *target);

/* Whether the path is in the `lower` of one of them. */
bool overlays_cover(const char *path);

/* From a guest path to the path in the hub, and from that to the view. NULL if in none of them. */
char *overlays_path_in_hub(const char *guest_path);
char *overlays_path_in_view(const char *in_hub);

/* Whether the guest's own version keeps it from seeing a change, or a removal, of the host's. */
bool overlays_hide(const char *in_hub, bool is_removal);

/* Makes each look at both its layers again. */
void overlays_refresh(void);

/* One thread calls these around dropping what the host has changed. */
void overlays_before_drop(void);
void overlays_after_drops(void);

#endif
