/* What the files behind vm/mounts/mounts.h share. */
#ifndef ESQ_VM_MOUNTS_MOUNTS_PRIVATE_H
#define ESQ_VM_MOUNTS_MOUNTS_PRIVATE_H

#include "util/clock.h"
#include "vm/mounts/mounts.h"
#include "vm/mounts/port.h"

struct mounts {
	struct files_port port;
	char *default_cwd;
	bool changing; /* a mount, an unmount or a snapshot is under way */
};

static inline struct mounts *enter(struct mounts *mounts)
{
	monitor_enter(&mounts->port.monitor);
	return mounts;
}

static inline void leave(struct mounts *mounts)
{
	monitor_leave(&mounts->port.monitor);
}
DEFINE_AUTO(leave, struct mounts *)

static inline struct mounts *begin_change(struct mounts *mounts)
{
	enter(mounts);
	while (mounts->changing)
		monitor_wait(&mounts->port.monitor, NO_DEADLINE);
	mounts->changing = true;
	mounts->port.fs->failure[0] = '\0';
	return mounts;
}

static inline void end_change(struct mounts *mounts)
{
	mounts->changing = false;
	monitor_notify(&mounts->port.monitor);
	leave(mounts);
}
DEFINE_AUTO(end_change, struct mounts *)

/* Takes the file server over. */
struct mounts *mounts_new(struct fs *fs);

/* By name, guest path or host path. NULL if there is none. */
struct share *mounts_find_share(const struct fs *fs, const char *which);

/* Has the guest write back the pages of shared mappings. Blocks. */
bool mounts_flush(struct files_port *port, struct err *err);

#endif
