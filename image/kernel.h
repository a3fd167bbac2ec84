/* Linux kernel files. */
#ifndef ESQ_IMAGE_KERNEL_H
#define ESQ_IMAGE_KERNEL_H

#include "util/err.h"

/*
 * Replaces an EFI zboot kernel, which QEMU before 8.1 cannot boot, with the plain one inside it.
 * Any other file is left alone.
 */
bool kernel_unwrap(const char *path, struct err *err);

#endif
