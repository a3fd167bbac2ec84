/* The header and tables of a qcow2 disk layer. QEMU reads and writes all of its data. */
#ifndef ESQ_IMAGE_QCOW2_H
#define ESQ_IMAGE_QCOW2_H

#include "util/err.h"

#define QCOW2_MAX_BYTES ((uint64_t)1 << 40)

/* Writes a layer with no data and no backing name to an empty file. */
bool qcow2_create(int fd, uint64_t virtual_bytes, struct err *err);

/* For other programs: names a qcow2 file as the backing of a layer that qcow2_create made. */
bool qcow2_name_backing(int fd, const char *name, struct err *err);

/*
 * Sets marks[n] where the layer itself stores data in the n-th MiB of the disk, as far as it can
 * tell. marks covers QCOW2_MAX_BYTES.
 */
void qcow2_mark_data(int fd, bool *marks);

/* Whether an uncompressed layer has lost clusters from its end. It reads all the tables. */
bool qcow2_is_cut_short(int fd);

/* Whether nothing was written to a layer that qcow2_create made. */
bool qcow2_is_empty(int fd);

/* Reads a layer's virtual size. Refuses one that is encrypted or keeps its data in another file. */
bool qcow2_inspect(int fd, uint64_t *virtual_bytes, struct err *err);

#endif
