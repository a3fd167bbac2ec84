/* The initramfs that esq boots every image with. */
#ifndef ESQ_IMAGE_INITRAMFS_H
#define ESQ_IMAGE_INITRAMFS_H

#include "image/image.h"

/*
 * Writes an uncompressed cpio archive to fd, holding /dev/console, the agent as /init, and
 * /modules/NN-NAME.ko: the named modules and those they depend on, taken from the image's initrd,
 * unpacked, and numbered in the order of loading. A module that the initrd lacks is taken to be
 * built in.
 */
bool initramfs_write(int fd, const struct image *image, const char *const *modules,
		     const void *agent, size_t agent_size, struct err *err);

#endif
