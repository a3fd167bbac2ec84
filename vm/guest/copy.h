/* Copying files and trees between the host and a guest, as `cp -R` does within one system. */
#ifndef ESQ_VM_GUEST_COPY_H
#define ESQ_VM_GUEST_COPY_H

#include "mux/tree.h"
#include "vm/vm.h"

struct copy_spec {
	const char *source,
		*destination; /* a relative guest path starts at the default directory */
	bool to_guest;
	const int *hangup_fd; /* a socket: give up when its peer has gone. May be NULL */
	struct tree_filter filter; /* on the way to the guest */
};

/* Blocks. After a failure, the files that were complete by then stay. */
bool sandbox_copy(struct vm *vm, const struct copy_spec *spec, struct tree_counts *counts,
		  struct err *err);

#endif
