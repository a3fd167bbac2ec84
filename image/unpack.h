/* Reading archives and compressed data, with libarchive. A damaged one is ERR_INVALID. */
#ifndef ESQ_IMAGE_UNPACK_H
#define ESQ_IMAGE_UNPACK_H

#include <archive.h>
#include <archive_entry.h>

#include "util/buf.h"
#include "util/err.h"

DEFINE_AUTO(archive_read_free, struct archive *)
DEFINE_AUTO(archive_write_free, struct archive *)
DEFINE_AUTO(archive_entry_free, struct archive_entry *)

/* A reader for plain, gzip, bzip2, xz or zstd input, with no format chosen yet. */
struct archive *unpack_reader(struct err *err);

/*
 * Fails if the data starts with one of those compressions and the host's libarchive lacks it. A
 * reader would take it for plain data. Call after unpack_reader.
 */
bool unpack_knows(const void *start, size_t len, const char *what, struct err *err);

/* Fills err with the reader's last error. Returns false. */
bool unpack_error(struct archive *reader, const char *what, struct err *err);

/* Appends the current member's content to out. */
bool unpack_member(struct archive *reader, size_t max_bytes, struct buf *out, const char *what,
		   struct err *err);

/* Writes it to a new file, making its parents, and takes its size from *room. */
bool unpack_to_file(struct archive *reader, const char *path, mode_t mode, uint64_t *room,
		    const char *what, struct err *err);

/* Appends data to out, decompressed if it is compressed. */
bool unpack_bytes(const void *data, size_t len, size_t max_bytes, struct buf *out, const char *what,
		  struct err *err);

/* Whether a relative path has a .. in it. */
bool path_climbs(const char *path);

/*
 * Writes the files that a zip archive holds below prefix into dir. A member that is a link, or
 * whose name leads out of the archive, fails the whole call.
 */
bool unpack_zip(const char *zip, const char *prefix, const char *dir, uint64_t max_bytes,
		struct err *err);

#endif
