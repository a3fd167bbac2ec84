/* The guest's table of jobs. To start one or act on one, see struct process_spec. */
#ifndef ESQ_VM_JOBS_H
#define ESQ_VM_JOBS_H

#include "util/json.h"
#include "vm/vm.h"

/* An array as in docs/jobs.md, the oldest first, for the caller to free. */
cJSON *vm_list_jobs(struct vm *vm, struct err *err);

/* Asks the guest. False if it cannot tell. */
bool vm_has_running_jobs(struct vm *vm);

#endif
