/* QEMU's arguments for a VM's hardware. They name no file, so they can go into a cache key. */
#ifndef ESQ_VM_QEMU_ARGS_H
#define ESQ_VM_QEMU_ARGS_H

#include "vm/qemu/hardware.h"

/*
 * They refer to the memory object ram, and the character devices console, mux and files. Stored
 * checkpoints need the same machine from the same hardware, so a change takes a new field there.
 */
void qemu_args_add_hardware(struct strlist *args, const struct hardware *hardware);

/* Attaches a block node as the guest's next disk: index 0 is /dev/vda. Checkpoints rely on the
 * device. */
void qemu_args_add_disk(struct strlist *args, unsigned index, const char *node);

/* The caller frees it. */
char *qemu_args_kernel_line(const struct hardware *hardware);

#endif
