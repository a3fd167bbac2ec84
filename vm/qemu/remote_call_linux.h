/*
 * System calls made in QEMU's name, for what Linux lets a process do only to its own memory. They
 * pass QEMU's seccomp filter like its own. Only x86_64 hosts have this.
 */
#ifndef ESQ_VM_QEMU_REMOTE_CALL_LINUX_H
#define ESQ_VM_QEMU_REMOTE_CALL_LINUX_H

#include <sys/types.h>

#include "util/err.h"

struct remote;

/* Holds QEMU's main thread until remote_release, which the same thread must call. */
struct remote *remote_hold(pid_t qemu, struct err *err);

/* Returns the call's result, or -1 with errno set, after which no further call may follow. */
long remote_call(struct remote *remote, long number, uint64_t first, uint64_t second,
		 uint64_t third);

/* Accepts NULL. */
void remote_release(struct remote *remote);
DEFINE_AUTO(remote_release, struct remote *)

#endif
