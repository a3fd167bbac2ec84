/* What mounts let a guest reach, as a plain value: nothing in it is open or served. */
#ifndef ESQ_VM_MOUNTS_GRANTS_H
#define ESQ_VM_MOUNTS_GRANTS_H

#include "util/json.h"
#include "vm/mounts/globs.h"
#include "vm/mounts/spec.h"
#include "vm/recall.h"

/* Zero grants nothing. Release it after a failure too. */
struct mount_grants {
	struct mount_spec *specs;
	size_t count;
	struct globs globs;
};

/* With skip_missing, a mount that cannot be found any more is a warning. */
bool mount_grants_read(struct mount_grants *grants, const struct mount_options *options,
		       bool skip_missing, struct err *err);

/* Adds a copy. */
void mount_grants_add(struct mount_grants *grants, const struct mount_spec *spec);

bool add_mount_patterns(struct globs *globs, const char *const *hide, const char *const *guest_only,
			struct err *err);

/* Adds "mounts", "hide" and "guestOnly" to a record, and "given": the options' folders so far. */
void mount_grants_remember(const struct mount_grants *grants, const struct strlist *given,
			   cJSON *record);

/*
 * Narrows the options' grants by a record, which may be NULL, and fills given for the next record.
 * Its patterns are added. How its mounts count depends on the start.
 */
bool mount_grants_recall(struct mount_grants *grants, const cJSON *record, enum recall recall,
			 struct strlist *given, struct err *err);

/* Has the next boot take the options' mount of that real path as a new one. */
void mount_grants_give_again(cJSON *record, const char *folder);

void mount_grants_release(struct mount_grants *grants);
#define auto_mount_grants_release mount_grants_release

#endif
