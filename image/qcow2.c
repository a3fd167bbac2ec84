#include "image/qcow2.h"

#include <string.h>

#include "util/bytes.h"
#include "util/files.h"

#define MAGIC 0x514649fb
#define CLUSTER_BITS 16
#define CLUSTER ((uint64_t)1 << CLUSTER_BITS)
#define BYTES_PER_L1_ENTRY (CLUSTER / 8 * CLUSTER)
#define ENTRIES_PER_TABLE (CLUSTER / 8)
#define ENTRY_OFFSET UINT64_C(0x00fffffffffffe00)
#define FEATURE_DATA_FILE 4
#define EXTENSION_BACKING_FORMAT 0xe2792aca
#define MAX_BACKING_NAME 1023

/* Offsets in the header. */
enum {
	AT_VERSION = 4,
	AT_BACKING_OFFSET = 8,
	AT_BACKING_SIZE = 16,
	AT_CLUSTER_BITS = 20,
	AT_SIZE = 24,
	AT_CRYPT_METHOD = 32,
	AT_L1_ENTRIES = 36,
	AT_L1_TABLE = 40,
	AT_REFCOUNT_TABLE = 48,
	AT_REFCOUNT_CLUSTERS = 56,
	AT_INCOMPATIBLE_FEATURES = 72,
	AT_REFCOUNT_ORDER = 96,
	AT_HEADER_LENGTH = 100,
	HEADER_LENGTH = 104,
};

/* What each of a new layer's clusters holds. One is enough for the L1 table of the largest disk. */
enum {
	HEADER,
	REFCOUNT_TABLE,
	REFCOUNT_BLOCK,
	L1_TABLE,
	CLUSTER_COUNT
};

/* Running qemu-img for this would add a third to a warm start. */
bool qcow2_create(int fd, uint64_t virtual_bytes, struct err *err)
{
	static const uint8_t refcounts[2 * CLUSTER_COUNT] = { 0, 1, 0, 1, 0, 1, 0, 1 };
	uint8_t header[HEADER_LENGTH] = { 0 };
	uint8_t table_entry[8];

	if (virtual_bytes > QCOW2_MAX_BYTES)
		return err_set(err, ERR_INVALID, "cannot make a disk larger than 1024 GiB");
	store_be32(header, MAGIC);
	store_be32(header + AT_VERSION, 3);
	store_be32(header + AT_CLUSTER_BITS, CLUSTER_BITS);
	store_be64(header + AT_SIZE, virtual_bytes);
	store_be32(header + AT_L1_ENTRIES,
		   (uint32_t)((virtual_bytes + BYTES_PER_L1_ENTRY - 1) / BYTES_PER_L1_ENTRY));
	store_be64(header + AT_L1_TABLE, L1_TABLE * CLUSTER);
	store_be64(header + AT_REFCOUNT_TABLE, REFCOUNT_TABLE * CLUSTER);
	store_be32(header + AT_REFCOUNT_CLUSTERS, 1);
	store_be32(header + AT_REFCOUNT_ORDER, 4);
	store_be32(header + AT_HEADER_LENGTH, HEADER_LENGTH);
	store_be64(table_entry, REFCOUNT_BLOCK * CLUSTER);

	if (!pwrite_all(fd, header, sizeof(header), 0) ||
	    !pwrite_all(fd, table_entry, sizeof(table_entry), REFCOUNT_TABLE * CLUSTER) ||
	    !pwrite_all(fd, refcounts, sizeof(refcounts), REFCOUNT_BLOCK * CLUSTER) ||
	    ftruncate(fd, CLUSTER_COUNT * CLUSTER) < 0)
		return err_sys(err, errno, "cannot write a disk layer");
	return true;
}

bool qcow2_name_backing(int fd, const char *name, struct err *err)
{
	/* One extension (type, length, padded text), then the empty one that ends them. */
	uint8_t extensions[24] = { [8] = 'q', 'c', 'o', 'w', '2' };
	uint8_t fields[12];
	size_t len = MIN(strlen(name), MAX_BACKING_NAME);
	off_t name_offset = HEADER_LENGTH + sizeof(extensions);

	store_be32(extensions, EXTENSION_BACKING_FORMAT);
	store_be32(extensions + 4, 5);
	store_be64(fields, (uint64_t)name_offset);
	store_be32(fields + AT_BACKING_SIZE - AT_BACKING_OFFSET, (uint32_t)len);

	uint8_t header_length[4];

	/* QEMU lengthens a header that it rewrites, by fields whose zeros mean the same. */
	store_be32(header_length, HEADER_LENGTH);
	return (pwrite_all(fd, header_length, sizeof(header_length), AT_HEADER_LENGTH) &&
		pwrite_all(fd, extensions, sizeof(extensions), HEADER_LENGTH) &&
		pwrite_all(fd, name, len, name_offset) &&
		pwrite_all(fd, fields, sizeof(fields), AT_BACKING_OFFSET)) ||
	       err_sys(err, errno, "cannot write a disk layer");
}

static bool read_table(int fd, uint64_t offset, uint64_t *table, size_t entries)
{
	offset &= ENTRY_OFFSET;
	return offset && pread(fd, table, entries * 8, (off_t)offset) == (ssize_t)(entries * 8);
}

/* False if a table, or data that one points to, lies past the file's end. marks may be NULL. */
static bool walk_tables(int fd, bool *marks)
{
	uint8_t header[HEADER_LENGTH];
	uint64_t l1[QCOW2_MAX_BYTES / BYTES_PER_L1_ENTRY];
	AUTO(free) uint64_t *l2 = xmalloc(CLUSTER);
	uint64_t end = (uint64_t)lseek(fd, 0, SEEK_END);
	bool whole = true;

	if (pread(fd, header, sizeof(header), 0) != sizeof(header))
		return false;
	if (load_be32(header + AT_CLUSTER_BITS) != CLUSTER_BITS)
		return true;

	size_t tables = MIN(load_be32(header + AT_L1_ENTRIES), ARRAY_SIZE(l1));

	if (!read_table(fd, load_be64(header + AT_L1_TABLE), l1, tables))
		return false;
	for (size_t table = 0; table < tables; table++) {
		if (!read_table(fd, load_be64(&l1[table]), l2, ENTRIES_PER_TABLE)) {
			whole &= !(load_be64(&l1[table]) & ENTRY_OFFSET);
			continue;
		}
		for (size_t entry = 0; entry < ENTRIES_PER_TABLE; entry++) {
			uint64_t offset = load_be64(&l2[entry]) & ENTRY_OFFSET;

			whole &= offset < end;
			if (offset && marks)
				marks[(table * BYTES_PER_L1_ENTRY + entry * CLUSTER) / MIB] = true;
		}
	}
	return whole;
}

void qcow2_mark_data(int fd, bool *marks)
{
	walk_tables(fd, marks);
}

bool qcow2_is_cut_short(int fd)
{
	return !walk_tables(fd, NULL);
}

bool qcow2_is_empty(int fd)
{
	return lseek(fd, 0, SEEK_END) == CLUSTER_COUNT * CLUSTER;
}

bool qcow2_inspect(int fd, uint64_t *virtual_bytes, struct err *err)
{
	uint8_t header[HEADER_LENGTH];
	ssize_t count = pread(fd, header, sizeof(header), 0);

	if (count < 0)
		return err_sys(err, errno, "cannot read the disk layer");
	if (count != sizeof(header) || load_be32(header) != MAGIC)
		return err_set(err, ERR_INVALID, "not a qcow2 file");

	uint32_t version = load_be32(header + AT_VERSION);

	if (version != 2 && version != 3)
		return err_set(err, ERR_INVALID, "unknown qcow2 version %u", version);
	if (load_be32(header + AT_CRYPT_METHOD))
		return err_set(err, ERR_INVALID, "the disk layer is encrypted");
	if (version == 3 && (load_be64(header + AT_INCOMPATIBLE_FEATURES) & FEATURE_DATA_FILE))
		return err_set(err, ERR_INVALID, "the disk layer keeps its data in another file");
	*virtual_bytes = load_be64(header + AT_SIZE);
	if (!*virtual_bytes || *virtual_bytes > QCOW2_MAX_BYTES)
		return err_set(err, ERR_INVALID, "the disk is empty or larger than 1024 GiB");
	return true;
}
