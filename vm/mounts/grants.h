/* What mounts let a guest reach, as a plain value: nothing in it is open or served. */
#ifndef ESQ_VM_MOUNTS_GRANTS_H
#define ESQ_VM_MOUNTS_GRANTS_H

#include "util/report.h"
#include "vm/mounts/globs.h"
#include "vm/mounts/options.h"

/* Zero grants nothing. Release it after a failure too. */
struct mount_grants {
	struct mount_spec *specs;
	size_t count;
	struct globs globs;
};

/* A folder that is no longer in its place is a warning if it is optional, or with skip_missing. */
bool mount_grants_read(struct mount_grants *grants, const struct mount_options *options,
		       bool skip_missing, struct err *err);

/* Adds a copy. */
void mount_grants_add(struct mount_grants *grants, const struct mount_spec *spec);

/* Adds the git directory of the mount at that index, if it has one outside and that may be shared.
 */
bool mount_grants_add_git_dir(struct mount_grants *grants, size_t index);

/* Tells the user of each git directory from that index on. */
void mount_grants_report_git_dirs(const struct mount_grants *grants, size_t from,
				  enum report_level level);

bool add_mount_patterns(struct globs *globs, const char *const *hide, const char *const *guest_only,
			struct err *err);

void mount_grants_release(struct mount_grants *grants);
#define auto_mount_grants_release mount_grants_release

#endif
