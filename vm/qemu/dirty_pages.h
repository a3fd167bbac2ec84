/*
 * Which pages of a guest's memory have been written since a given moment. It takes Linux 6.7 on
 * x86_64. One thread at a time may call. After any failure, only dirty_pages_free is of use.
 */
#ifndef ESQ_VM_QEMU_DIRTY_PAGES_H
#define ESQ_VM_QEMU_DIRTY_PAGES_H

#include "vm/qemu/guest_memory.h"

/* Each is the time of the last dirty_pages_restart for it, or else the machine's start. */
enum moment {
	SINCE_CHECKPOINT = 1,
	SINCE_CAPTURE_BEGAN = 2,
	SINCE_GIVING_BACK_BEGAN = 4,
};

struct dirty_pages;

struct dirty_pages *dirty_pages_watch(const struct guest_memory *memory, struct err *err);

/* Takes in the writes up to now. The guest may be running. */
bool dirty_pages_update(struct dirty_pages *dirty, struct err *err);

/* The same for a paused guest. It also writes a page itself, and fails if that goes unseen. */
bool dirty_pages_settle(struct dirty_pages *dirty, struct err *err);

/* These three know of the writes up to the last update. */
void dirty_pages_restart(struct dirty_pages *dirty, enum moment moment);
void dirty_pages_mark(const struct dirty_pages *dirty, enum moment moment, bool *marks);
void dirty_pages_unmark(const struct dirty_pages *dirty, enum moment moment, bool *marks);

/*
 * For a paused guest. Gives the host those marked pages that have not been written since the
 * moment, which then hold what the mapped file does. It passes over short runs, and those that it
 * has not reached by the deadline. It changes the marks.
 */
bool dirty_pages_discard(struct dirty_pages *dirty, enum moment moment, bool *marks,
			 int64_t deadline, struct err *err);

/* Accepts NULL. */
void dirty_pages_free(struct dirty_pages *dirty);
DEFINE_AUTO(dirty_pages_free, struct dirty_pages *)

#endif
