/* A file beside the kept work, which has no name of its own until it is whole. */
#include <sodium.h>

#include "util/files.h"
#include "vm/review/session.h"

#define KEPT_DIR "unapplied"

bool draft_create(struct draft *draft, struct vm *vm, struct err *err)
{
	AUTO(free) char *dir = path_join(vm_info(vm)->store->state, KEPT_DIR);

	draft->path = xasprintf("%s/.draft-%08x", dir, randombytes_random());
	return make_dirs(dir, err) && (draft->fd = create_file(draft->path, err)) >= 0;
}

void draft_release(struct draft *draft)
{
	if (draft->fd >= 0)
		unlink(draft->path);
	close_fd(&draft->fd);
	free(take_ptr(&draft->path));
}
