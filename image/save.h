/*
 * Saves, in Quicksand's format: a manifest and qcow2 layers over a base image. A save is foreign
 * input. Reading one never changes it, and obeys none of its backing names or QEMU arguments.
 */
#ifndef ESQ_IMAGE_SAVE_H
#define ESQ_IMAGE_SAVE_H

#include "image/fs_uuid.h"
#include "image/image.h"

#define SAVE_MANIFEST "manifest.json"
#define SAVE_LAYERS "overlays"
#define SAVE_FOLDER ".quicksand/sandboxes"
#define SAVE_FORMAT 6

struct save {
	char *dir;
	char *base_name;
	const struct arch *arch;
	struct strlist layers; /* lowest first */

	/* Only esq records these, so each may be NULL. */
	char *base_sha256;
	char *base_version;
	char *id;
	char *label;
	bool says_init, own_init; /* one that does not say is as its base is */
};

/*
 * The directory of the save of that path or name, looked for as Quicksand does: as a path, in
 * ./.quicksand/sandboxes, then in ~/.quicksand/sandboxes. NULL if there is none.
 */
char *save_find(const char *name);

/* Adds the directories of the saves that have a name, in that same order. */
void save_list(struct strlist *dirs);

struct save *save_read(const char *dir, struct err *err);
void save_free(struct save *save);
DEFINE_AUTO(save_free, struct save *)

/* Whether its base is an imported image, even if one of Quicksand's has that name too. */
bool save_is_over_import(const struct save *save);

/* False if none of its layers has the file system's superblock. */
bool save_read_uuid(const struct save *save, struct fs_uuid *uuid);

/* Refuses an image whose base is in a sandbox's folder alone, and would end with that. */
bool save_would_load(const struct image *image, const struct store *store, struct err *err);

/* The name under which base_open finds the build that the save lies over. The caller frees it. */
char *save_choose_base(const struct save *save, const struct store *store);

/* Lays the save over its base image. Another build of the base is ERR_CONFLICT. */
bool save_apply(const struct save *save, struct image *base, struct err *err);

/*
 * Where a save of that name or path goes; a bare name is in ./.quicksand/sandboxes. Refuses a place
 * that holds anything but a save, or cannot be written. The caller frees it.
 */
char *save_target(const char *name, struct err *err);

struct save_source {
	const struct image *image; /* what the VM started from */
	const char *label; /* may be NULL */

	/*
	 * Creates path as the one qcow2 layer that, over the base image's alone, gives the VM's
	 * disk. Its backing name does not matter.
	 */
	bool (*write_layer)(const char *path, void *context, struct err *err);
	void *context;

	/* The image's files are never opened again, so the save that it came from may be replaced.
	 */
	bool last_use;
};

/*
 * Writes a save at a target from save_target, replacing any older one in one step. One that another
 * VM runs from is ERR_CONFLICT.
 */
bool save_write(const char *target, const struct save_source *source, struct err *err);

/* The same into an empty directory, for a store_build_fn. */
bool save_fill(const char *dir, const struct save_source *source, struct err *err);

#endif
