/* The guest's table of jobs. To start one or act on one, see struct process_spec. */
#ifndef ESQ_VM_JOBS_H
#define ESQ_VM_JOBS_H

#include "util/json.h"
#include "vm/vm.h"

/* An array as in docs/jobs.md, the oldest first, for the caller to free. */
cJSON *vm_list_jobs(struct vm *vm, struct err *err);

/*
 * Asks the guest, briefly. 0 while one runs or if there is no answer, and INT64_MAX if it has had
 * none. The page's shells are left out: one is in use only while a tab's WebSocket is open.
 */
int64_t vm_ms_without_jobs(struct vm *vm);

#endif
