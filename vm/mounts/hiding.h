/* For programs on the host that act for the guest, and must not see more than it does. */
#ifndef ESQ_VM_MOUNTS_HIDING_H
#define ESQ_VM_MOUNTS_HIDING_H

#include <stdbool.h>

struct mounts;

/* Whether there is any --hide pattern. */
bool mounts_hide_files(struct mounts *mounts);

#endif
