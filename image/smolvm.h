/* The image folders of SmolVM and sbx. esq takes the root disk, and boots its own kernel. */
#ifndef ESQ_IMAGE_SMOLVM_H
#define ESQ_IMAGE_SMOLVM_H

#include "image/fetch/qemu_install.h"

#define SMOLVM_MANIFEST "smolvm-image.json"

/* The path of the folder's root disk, which the caller frees. */
char *smolvm_root_disk(const char *dir, struct err *err);

/* Copies such a disk to a new qcow2 file that is larger by spare_bytes. */
bool smolvm_convert(const struct qemu_install *qemu, const char *root_disk, const char *to,
		    uint64_t spare_bytes, struct err *err);

#endif
