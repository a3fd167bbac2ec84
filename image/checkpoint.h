/*
 * A sandbox's disk and checkpoints at rest, in its directory (docs/formats.md). Each checkpoint has
 * hard links to every file that it needs, so removing one never harms another. Only the holder of
 * the sandbox's lock may change them.
 */
#ifndef ESQ_IMAGE_CHECKPOINT_H
#define ESQ_IMAGE_CHECKPOINT_H

#include "image/store.h"
#include "util/json.h"

/* Well below the number of hard links that a file may have. */
#define CHECKPOINTS_MAX 10000

/* The layers that the VM runs on, over its image. The caller frees the path. */
char *disk_dir(const char *home);

/* In that directory, and in a checkpoint's: which versions of the host's files the guest has read.
 */
#define DISK_READS "reads"

/* Copies that file, if there is one, between two such directories. */
bool disk_copy_reads(const char *from, const char *to, struct err *err);

/* For a store_build_fn: frozen layers, an empty one on top, and the disk's place in the tree. */
bool disk_fill(const char *dir, const char *const *frozen, uint64_t virtual_bytes,
	       const char *checkpoint, struct err *err);

/* The checkpoint that the disk was last at, or NULL. The caller frees it. */
bool disk_read_position(const char *home, char **tag, struct err *err);
bool disk_write_position(const char *home, const char *tag, struct err *err);

/* As disk_read_position, but NULL if that checkpoint only took a deleted one's place. */
bool disk_read_last_used(const char *home, char **tag, struct err *err);

/* How the names start of all in a home that belongs to a ready VM. */
#define SPARE_PREFIX "ready-"

/* Where a disk can wait beside the sandbox's own, to take its place. The caller frees the path. */
char *disk_new_spare_dir(const char *home);

/* Removes what an owner that has ended left of ready VMs. */
void disk_sweep_spares(const char *home);

/* Removes what a killed owner left of a checkpoint, or of the disk that a revert replaced. */
void checkpoint_sweep(const char *home);

/* In a checkpoint's directory: what it is, and the file server's state. */
#define CHECKPOINT_RECORD "checkpoint.json"
#define CHECKPOINT_MOUNTS "mounts"
#define CHECKPOINT_MOUNTS_MAX GIB

struct checkpoint {
	char *dir;
	cJSON *record;
	struct strlist layers;
};

/* Refuses a tag that is not one, and returns the path for the caller to free. */
char *checkpoint_dir(const char *home, const char *tag, struct err *err);

/* The same for a checkpoint to come: an existing tag, or one too many, is ERR_CONFLICT. */
char *checkpoint_new_dir(const char *home, const char *tag, struct err *err);

/* The directories of all of them. */
bool checkpoint_list_dirs(const char *home, struct strlist *dirs, struct err *err);

/* A record's "files": the size of each, or null for one that is missing. */
cJSON *checkpoint_measure_files(const char *dir, const struct strlist *names);

/* Writes the record into a directory that has all the other files. Takes machine. */
bool checkpoint_finish(const char *dir, const char *parent, uint64_t new_layer_bytes,
		       const char *image_id, cJSON *machine, struct err *err);

/*
 * Checks that its disk is whole, and belongs on the sandbox's image. A missing one is
 * ERR_NOT_FOUND. One that is not migrated yet (sandbox/migrate.h) can only be described.
 */
struct checkpoint *checkpoint_open(const char *home, const char *tag, struct err *err);
void checkpoint_close(struct checkpoint *checkpoint);
DEFINE_AUTO(checkpoint_close, struct checkpoint *)

/* Checks the rest of its files, which only a VM that goes on from it needs. */
bool checkpoint_check_memory(const struct checkpoint *checkpoint, struct err *err);

/* {"tag", "parent", "createdAt", "bytes"}. */
cJSON *checkpoint_describe(const struct checkpoint *checkpoint);

/* {"checkpoints": [...], "current": TAG}, oldest first. */
cJSON *checkpoint_list(const char *home, struct err *err);

/* Makes the empty directory dir a disk as it was at the checkpoint. */
bool checkpoint_fill_disk(const struct checkpoint *checkpoint, const char *dir, struct err *err);

/* Puts a stopped sandbox's disk back to the checkpoint, in one step. */
bool checkpoint_revert_disk(const struct checkpoint *checkpoint, const char *home, struct err *err);

/* Gives another sandbox the checkpoint as its first, and a disk that is at it. */
bool checkpoint_clone(const struct checkpoint *checkpoint, const char *to_home, struct err *err);

/* Its children, and the disk if it is there, pass to its parent. */
bool checkpoint_delete(const char *home, const char *tag, struct err *err);

#endif
