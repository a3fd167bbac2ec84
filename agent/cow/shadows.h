/*
 * Since when each change has hidden the host's file from the guest. What the host wrote there later
 * is a conflict. A file's own birth time is not enough: each save by rename makes it young again.
 * So the times are noted on the guest's disk, at the latest when the host changes anything.
 */
#ifndef ESQ_AGENT_COW_SHADOWS_H
#define ESQ_AGENT_COW_SHADOWS_H

#include "agent/cow/layers.h"

/* Both need the lock. Brings the notes up to date, and appends them as records; out may be NULL. */
bool shadows_update(const struct layers *layers, struct buf *out);

/* Notes that the host and the guest agreed on these paths at that time. */
bool shadows_restart(const struct layers *layers, const struct strlist *paths, uint64_t time);

#endif
