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
	struct share *pending[MOUNTS_MAX]; /* what a restored guest has yet to mount */
	size_t pending_count;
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

/* Opens a copy of the spec. NULL after a failure, which is only a warning if err is NULL. */
struct share *mounts_open_share(struct fs *fs, const struct mount_spec *spec, struct err *err);

/* These order the guest to mount or unmount, and the last blocks until it has. */
void mounts_order(struct fs *fs, struct share *const *shares, size_t share_count);
void mounts_order_unmount(struct fs *fs, const struct share *share, const char *default_cwd);
bool mounts_await(struct files_port *port, struct err *err);

/* Stops serving the share, and orders dropped all that the guest has cached of it. */
void mounts_withdraw_share(struct fs *fs, struct share *share);

/* Has the guest write back the pages of shared mappings. Blocks. */
bool mounts_flush(struct files_port *port, struct err *err);

#endif
