/*
 * A foreign save's layer is read safely, whatever its tables say. The input is a list of changes to
 * a small sound layer: a position (two bytes) and a byte.
 */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "image/fs_uuid.h"
#include "image/qcow2.h"
#include "util/bytes.h"
#include "util/files.h"
#include "util/os.h"

enum {
	L1_TABLE = 512,
	L2_TABLE = 1024,
	CLUSTER = 2048,
	LAYER_SIZE = 8192,
};

static void write_layer(uint8_t *layer, bool compressed)
{
	/* The head of a deflate block that stores 2,048 bytes as they are. */
	static const uint8_t stored[] = { 1, 0, 8, 0xff, 0xf7 };
	const uint64_t five_compressed_sectors = UINT64_C(1) << 62 | UINT64_C(4) << 54;

	store_be32(layer, 0x514649fb);
	store_be32(layer + 4, 3);
	store_be32(layer + 20, 16);
	store_be64(layer + 24, MIB);
	store_be32(layer + 36, 1);
	store_be64(layer + 40, L1_TABLE);
	store_be64(layer + L1_TABLE, L2_TABLE);
	store_be64(layer + L2_TABLE,
		   compressed ? five_compressed_sectors | (CLUSTER - sizeof(stored)) : CLUSTER);
	memcpy(layer + CLUSTER - sizeof(stored), stored, sizeof(stored));
	layer[CLUSTER + 0x438] = 0x53;
	layer[CLUSTER + 0x439] = 0xef;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool marks[QCOW2_MAX_BYTES / MIB];
	AUTO(close) int fd = os_memory_file();
	AUTO(free) char *path = xasprintf("/dev/fd/%d", fd);
	uint8_t layer[LAYER_SIZE] = { 0 };
	struct fs_uuid uuid;
	struct err err;
	uint64_t bytes;

	write_layer(layer, size % 3 == 1);
	for (const uint8_t *at = data; at + 3 <= data + size; at += 3)
		layer[(at[0] << 8 | at[1]) % LAYER_SIZE] = at[2];
	assert(write_all(fd, layer, sizeof(layer)));
	assert(size % 3 == 2 || ftruncate(fd, 128 * KIB) == 0);
	assert(!qcow2_inspect(fd, &bytes, &err) || bytes <= QCOW2_MAX_BYTES);
	assert(fs_uuid_read(path, &uuid) || size >= 3);
	qcow2_mark_data(fd, marks);
	return 0;
}
