/* Whether a patch alone can stand for the work in a sandbox's copy-on-write mounts. */
#ifndef ESQ_VM_REVIEW_FIT_H
#define ESQ_VM_REVIEW_FIT_H

#include "vm/vm.h"

/* False if there are commits, hidden files or the like, and also if the guest cannot tell. */
bool review_fits_patch(struct vm *vm);

#endif
