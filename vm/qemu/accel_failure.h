/*
 * A note in the cache that hardware virtualisation could not boot an image, which emulation then
 * did. `--accel auto` goes by it until the host restarts or QEMU changes. Notes that cannot be read
 * or written only cost time.
 */
#ifndef ESQ_VM_QEMU_ACCEL_FAILURE_H
#define ESQ_VM_QEMU_ACCEL_FAILURE_H

#include "image/image.h"
#include "vm/qemu/accel.h"

/* The note's place, for the caller to free. */
char *accel_failure_path(const struct store *store, const struct qemu_install *qemu,
			 const struct image *image);

/* A reason on one line, from the error of that boot. The caller frees it. */
char *accel_failure_describe(enum accel accel, const struct err *failure);

void accel_failure_write(const char *path, const char *reason);

/* The reason, for the caller to free; NULL if there is no note that still counts. */
char *accel_failure_read(const char *path);

#endif
