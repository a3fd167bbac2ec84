/* Reading the members of a tar archive with their names byte for byte. */
#ifndef ESQ_IMAGE_TAR_MEMBER_H
#define ESQ_IMAGE_TAR_MEMBER_H

#include "image/decompress.h"
#include "mux/unpack_stream.h"

struct tar_member {
	struct unpack_record record; /* UNPACK_END after the last member */
	struct buf path; /* absolute and without . or .. , as a hard link's target is */
	struct buf link;
	struct buf xattrs;
	uint64_t stored_bytes; /* its size without the holes */
	bool has_acl;
	bool end_is_optional; /* set it if a hash vouches for the archive: some lack the end mark */
};

/* Reads the file from its start. The reader borrows fd. */
struct archive *tar_open_file(int fd, const char *name, struct err *err);
struct archive *tar_open_compressed(struct decompressor *source, struct err *err);
struct archive *tar_open_memory(const struct buf *data, const char *name, struct err *err);

/* Whether the file is a tar archive whose first member has that absolute path. */
bool tar_starts_with(int fd, const char *path);

/* Reads the next header. top, such as "/rootfs", is cut from each path; it may be NULL. */
bool tar_next(struct archive *reader, const char *name, const char *top, struct tar_member *member,
	      struct err *err);

void tar_member_release(struct tar_member *member);
#define auto_tar_member_release tar_member_release

#endif
