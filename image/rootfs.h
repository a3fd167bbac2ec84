/* A root file system in tar archives, perhaps compressed. A bad one is ERR_INVALID. */
#ifndef ESQ_IMAGE_ROOTFS_H
#define ESQ_IMAGE_ROOTFS_H

#include "image/arch.h"
#include "util/buf.h"
#include "util/fdlist.h"
#include "util/strlist.h"

struct rootfs {
	const char *name; /* borrowed; for messages */
	struct fdlist
		archives; /* files, since each is read twice; later ones lie over earlier ones */
	bool layered; /* they are verified layers, as of a container, and may hold whiteouts */

	bool holds_container; /* the one archive is a container image's, and no root file system */
	char *top; /* the one folder that everything is in, or NULL */
	char *distribution; /* VERSION_ID of os-release, or NULL */
	const struct arch *arch; /* NULL unless it has dynamic loaders for just one */
	struct strlist *whiteouts; /* of each archive */
	uint64_t members;
	uint64_t content_bytes;
	uint64_t disk_bytes; /* an upper bound of what the members take in ext4 */
};

/* Reads the archives, checks every member and fills the fields after layered. */
bool rootfs_survey(struct rootfs *rootfs, struct err *err);
void rootfs_release(struct rootfs *rootfs);
#define auto_rootfs_release rootfs_release

/* Takes the next part of a stream for the agent's unpack task (mux/unpack_stream.h). */
struct tree_sink {
	bool (*write)(void *context, const void *data, size_t len, struct err *err);
	void *context;
};

/* Sends the members of surveyed archives. */
bool rootfs_send(const struct rootfs *rootfs, const struct tree_sink *sink, struct err *err);

/* Sends the members of any tar archive, with top before their paths. */
bool rootfs_send_below(int fd, const char *name, const char *top, const struct tree_sink *sink,
		       struct err *err);

/*
 * Sends a tar archive of /lib/modules. Each NAME.ko.gz becomes NAME.ko, since Debian's modprobe
 * knows no gzip, and a symlink keeps the name that the module indexes use.
 */
bool rootfs_send_modules(const struct buf *tar, const struct tree_sink *sink, struct err *err);

bool rootfs_send_end(const struct tree_sink *sink, struct err *err);

#endif
