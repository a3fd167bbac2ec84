/*
 * Asking a running guest which of its pages are free. The content of a page that was free, and has
 * not been written since before the question, is of no use to it. A lie harms only the guest.
 */
#ifndef ESQ_VM_SNAPSHOT_FREE_PAGES_H
#define ESQ_VM_SNAPSHOT_FREE_PAGES_H

#include "vm/qemu/machine.h"

/* Leaves marked only those pages that are free; after a failure, none. cancel_fd may be NULL. */
bool free_pages_find(struct machine *machine, const struct arch *arch, bool *marks,
		     const int *cancel_fd, struct err *err);

#endif
