/*
 * Notices when QEMU gives a VM up, as after an internal error of KVM. QEMU then only pauses it, so
 * the guest would just seem silent. This takes a QMP monitor of its own, and never blocks.
 */
#ifndef ESQ_VM_QEMU_STOP_WATCH_H
#define ESQ_VM_QEMU_STOP_WATCH_H

#include "util/buf.h"

struct stop_watch {
	int socket; /* non-blocking; -1 once QEMU has closed it, or sent nonsense */
	struct buf in;
	char *disk_error; /* the last one that QEMU told of, or NULL */
};

/* Call when the socket is readable. Returns why QEMU has stopped, for the caller to free, or NULL.
 */
char *stop_watch_read(struct stop_watch *watch);

void stop_watch_release(struct stop_watch *watch);

#endif
