/* What the guest has read stays with its disk, through a stop, a kill, a revert and a fork. */
#include "image/checkpoint.h"
#include "vm/mounts/reads.h"
#include "vm/vm_private.h"

bool sandbox_load_reads(const struct sandbox *sandbox, struct mounts *mounts, struct err *err)
{
	if (!sandbox->options.home)
		return true;

	AUTO(free) char *dir = disk_dir(sandbox->options.home);

	return reads_keep_in(mounts_reads(mounts), dir, DISK_READS, err);
}

bool sandbox_save_reads(const struct sandbox *sandbox, const char *checkpoint, struct err *err)
{
	AUTO(free) char *dir = disk_dir(sandbox->options.home);

	return disk_copy_reads(dir, checkpoint, err);
}
