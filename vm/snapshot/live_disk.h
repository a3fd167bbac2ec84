/* The stack of layers under a sandbox: its image's, then its own. Only the top one is written. */
#ifndef ESQ_VM_SNAPSHOT_LIVE_DISK_H
#define ESQ_VM_SNAPSHOT_LIVE_DISK_H

#include "vm/qemu/machine.h"

/* Zero is an empty one. */
struct live_disk {
	struct fdlist files;
	size_t image_layers;
	struct strlist paths; /* of its own layers, if they have names */
};

/* Starts the stack with the image's layers: from their files, or as another disk has them open. */
bool live_disk_open_image(struct live_disk *disk, const struct image *image, struct err *err);
bool live_disk_share_image(struct live_disk *disk, const struct live_disk *other, struct err *err);

/* Completes it with the layers in a directory. */
bool live_disk_add_dir(struct live_disk *disk, const char *dir, struct err *err);

/* Or with a frozen layer, which may be NULL, and a top one that is gone however esq ends. */
bool live_disk_add_unnamed(struct live_disk *disk, const char *frozen, uint64_t bytes,
			   const char *dir, struct err *err);

/* For layers with no recorded size. It refuses none, since the rest may be the only copy. */
void live_disk_warn_of_damage(const struct live_disk *disk);

/* Call after the directory of the layers was renamed. */
void live_disk_moved(struct live_disk *disk, const char *dir);

/*
 * Afterwards the layers below the top hold all that the guest has written, and never change. Adds
 * the size of a layer that this froze to *bytes.
 */
bool live_disk_freeze(struct live_disk *disk, struct machine *machine, uint64_t *bytes,
		      struct err *err);

/* Merges upper layers once there are so many that a restore would slow down. */
bool live_disk_shorten(struct live_disk *disk, struct machine *machine,
		       const struct qemu_install *qemu, struct err *err);

/* Whether it is well past that point, as after a run of checkpoints that were each reverted to. */
bool live_disk_is_overgrown(const struct live_disk *disk);

/* Appends a line "START LENGTH", in MiB, for each part where a layer above the base has data. */
void live_disk_add_used_ranges(const struct live_disk *disk, struct buf *ranges);

void live_disk_release(struct live_disk *disk);
#define auto_live_disk_release live_disk_release

#endif
