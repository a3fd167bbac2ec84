#include "image/fs_uuid.h"

#include <fcntl.h>
#include <string.h>

#include "image/unpack.h"
#include "util/bytes.h"

#define HEADER_SIZE 48
#define HEADER_CLUSTER_BITS 20
#define HEADER_L1_OFFSET 40
#define MIN_CLUSTER_BITS 11 /* so that the first cluster has the superblock */
#define MAX_CLUSTER_BITS 21
#define ENTRY_OFFSET UINT64_C(0x00fffffffffffe00)
#define ENTRY_COMPRESSED (UINT64_C(1) << 62)
#define ENTRY_ZERO UINT64_C(1)
#define SECTOR 512

#define SUPERBLOCK_END 2048
#define SUPERBLOCK_MAGIC 0x438
#define SUPERBLOCK_UUID 0x468

static bool read_at(int fd, void *data, size_t len, uint64_t offset)
{
	return offset <= INT64_MAX && pread(fd, data, len, (off_t)offset) == (ssize_t)len;
}

/* The first entry of the table at offset; 0 if there is none. */
static uint64_t first_entry(int fd, uint64_t offset)
{
	uint8_t entry[8];

	return offset && read_at(fd, entry, sizeof(entry), offset) ? load_be64(entry) : 0;
}

/* A cluster is a bare deflate stream, which libarchive takes only with a gzip frame around it. */
static bool inflate_cluster(int fd, uint64_t entry, unsigned cluster_bits, struct buf *cluster)
{
	static const uint8_t gzip_header[10] = { 0x1f, 0x8b, 8 }, gzip_trailer[8] = { 0 };
	unsigned offset_bits = 62 - (cluster_bits - 8);
	uint64_t offset = entry & ((UINT64_C(1) << offset_bits) - 1);
	size_t len = (((entry & (ENTRY_COMPRESSED - 1)) >> offset_bits) + 1) * SECTOR;
	AUTO(buf_release) struct buf framed = { 0 };
	struct err ignored = { 0 };

	buf_add(&framed, gzip_header, sizeof(gzip_header));

	ssize_t got = pread(fd, buf_reserve(&framed, len), len, (off_t)offset);

	if (got <= 0)
		return false;
	buf_commit(&framed, (size_t)got);
	buf_add(&framed, gzip_trailer, sizeof(gzip_trailer));
	return unpack_bytes(framed.data, framed.len, (size_t)1 << cluster_bits, cluster,
			    "a cluster", &ignored);
}

static bool read_first_cluster(int fd, struct buf *cluster)
{
	uint8_t header[HEADER_SIZE];

	if (!read_at(fd, header, sizeof(header), 0))
		return false;

	uint32_t cluster_bits = load_be32(header + HEADER_CLUSTER_BITS);
	uint64_t l2_offset = first_entry(fd, load_be64(header + HEADER_L1_OFFSET)) & ENTRY_OFFSET;
	uint64_t entry = first_entry(fd, l2_offset);

	if (cluster_bits < MIN_CLUSTER_BITS || cluster_bits > MAX_CLUSTER_BITS)
		return false;
	if (entry & ENTRY_COMPRESSED)
		return inflate_cluster(fd, entry, cluster_bits, cluster);
	if (!(entry & ENTRY_OFFSET) || (entry & ENTRY_ZERO) ||
	    !read_at(fd, buf_reserve(cluster, SUPERBLOCK_END), SUPERBLOCK_END,
		     entry & ENTRY_OFFSET))
		return false;
	buf_commit(cluster, SUPERBLOCK_END);
	return true;
}

bool fs_uuid_read(const char *layer, struct fs_uuid *uuid)
{
	AUTO(close) int fd = open(layer, O_RDONLY | O_CLOEXEC);
	AUTO(buf_release) struct buf cluster = { 0 };

	if (fd < 0 || !read_first_cluster(fd, &cluster) || cluster.len < SUPERBLOCK_END ||
	    memcmp(cluster.data + SUPERBLOCK_MAGIC, "\x53\xef", 2) != 0)
		return false;
	memcpy(uuid->bytes, cluster.data + SUPERBLOCK_UUID, sizeof(uuid->bytes));
	return true;
}
