#include "image/kernel.h"

#include <string.h>

#include "image/unpack.h"
#include "util/files.h"

#define MAX_KERNEL (256 * MIB)
#define ZBOOT_MAGIC "MZ\0\0zimg"
#define ZBOOT_PAYLOAD_OFFSET 8
#define ZBOOT_PAYLOAD_SIZE 12
#define ZBOOT_HEADER_SIZE 64

static uint32_t load_le32(const char *from)
{
	const uint8_t *b = (const uint8_t *)from;

	return (uint32_t)b[3] << 24 | (uint32_t)b[2] << 16 | (uint32_t)b[1] << 8 | b[0];
}

bool kernel_unwrap(const char *path, struct err *err)
{
	AUTO(buf_release) struct buf file = { 0 };
	AUTO(buf_release) struct buf plain = { 0 };

	if (!read_file(path, MAX_KERNEL, &file, err))
		return false;
	if (file.len < ZBOOT_HEADER_SIZE ||
	    memcmp(file.data, ZBOOT_MAGIC, sizeof(ZBOOT_MAGIC) - 1) != 0)
		return true;

	uint32_t offset = load_le32(file.data + ZBOOT_PAYLOAD_OFFSET);
	uint32_t size = load_le32(file.data + ZBOOT_PAYLOAD_SIZE);

	if (offset > file.len || size > file.len - offset)
		return err_set(err, ERR_INVALID, "the kernel %s is cut short", path);
	return unpack_bytes(file.data + offset, size, MAX_KERNEL, &plain, path, err) &&
	       write_file_atomic(path, plain.data, plain.len, 0644, err);
}
