/* The identity of the ext4 file system in a qcow2 layer, which tells builds of an image apart. */
#ifndef ESQ_IMAGE_FS_UUID_H
#define ESQ_IMAGE_FS_UUID_H

#include "util/mem.h"

struct fs_uuid {
	uint8_t bytes[16];
};

/* False unless this layer itself has a readable superblock. The file need not be trusted. */
bool fs_uuid_read(const char *layer, struct fs_uuid *uuid);

#endif
