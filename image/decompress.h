/*
 * Decompresses a file for a reader of archives, and then goes on to its end, for the checksum
 * there. libarchive alone stops at a tar's last member, and ignores gzip's checksum even if it gets
 * that far.
 */
#ifndef ESQ_IMAGE_DECOMPRESS_H
#define ESQ_IMAGE_DECOMPRESS_H

#include <zlib.h>

#include "image/unpack.h"

/* Zero is one that is not open. */
struct decompressor {
	const char *name;
	struct archive *raw;
	gzFile gzip; /* in its place */
	char *chunk; /* NULL unless the file is compressed */
	uint64_t room;
	bool failed;
	struct err failure; /* a reader would only say that its input was cut short */
};

/* Borrows fd and name. A read past max_bytes fails. */
bool decompressor_open(struct decompressor *self, int fd, uint64_t max_bytes, const char *name,
		       struct err *err);

/* For archive_read_open, with the decompressor as its context. */
la_ssize_t decompressor_read(struct archive *reader, void *context, const void **data);

/* Reads whatever is left. */
void decompressor_drain(struct decompressor *self);

void decompressor_release(struct decompressor *self);
#define auto_decompressor_release decompressor_release

#endif
