/*
 * Keeps a collector from deleting a part that an export counts on, with no lock. Each side first
 * stores the names that it means to use or delete, and only then reads the other's. So at least one
 * sees the other: the collector spares the part, or the export waits and then sends it anew.
 */
#ifndef ESQ_IMAGE_PORTABLE_COLLECT_H
#define ESQ_IMAGE_PORTABLE_COLLECT_H

#include "image/portable/portable.h"

/* A list of parts, stored under a random name in one of the two sides' folders. */
struct notice {
	struct objects *objects;
	const char *folder;
	char name[33];
	int64_t stored_at; /* by the store's clock */
	int64_t began_ms, began_wall; /* by ours */
};

/* For an export, before it looks for any of the parts, whose names are sorted. May wait. */
bool claim_parts(struct notice *claim, struct objects *objects, const struct strlist *names,
		 struct err *err);

/* For an export, before it stores its manifest. */
bool claim_still_holds(const struct notice *claim, struct err *err);

/* A notice that cannot be deleted expires. */
void notice_withdraw(const struct notice *notice);

#endif
