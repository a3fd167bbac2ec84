/* What the guest has read stays with its disk, through a stop, a kill, a revert and a fork. */
#include "vm/mounts/reads.h"
#include "image/checkpoint.h"
#include "vm/vm_private.h"

bool vm_load_reads(const struct vm *vm, struct mounts *mounts, struct err *err)
{
	if (!vm->options.home)
		return true;

	AUTO(free) char *dir = disk_dir(vm->options.home);

	reads_set_home(mounts_reads(mounts), vm->options.home);
	return reads_keep_in(mounts_reads(mounts), dir, DISK_READS, err);
}

bool vm_save_reads(const struct vm *vm, const char *checkpoint, struct err *err)
{
	AUTO(free) char *dir = disk_dir(vm->options.home);

	return disk_copy_reads(dir, checkpoint, err);
}
