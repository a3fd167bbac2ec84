#include "vm/mounts/hiding.h"

#include "vm/mounts/mounts_private.h"

bool mounts_hide_files(struct mounts *mounts)
{
	AUTO(leave) struct mounts *entered = enter(mounts);

	return entered->port.fs->globs.patterns[GLOB_HIDE].count > 0;
}
