/*
 * Base images: Quicksand's, which are in the cache, and imported ones, which are user data. Each
 * is a store entry with the files below.
 */
#ifndef ESQ_IMAGE_BASE_H
#define ESQ_IMAGE_BASE_H

#include "image/image.h"
#include "util/json.h"

#define BASE_MANIFEST "image.json"
#define BASE_KERNEL "kernel"
#define BASE_INITRD "initrd"
#define BASE_DISK "disk.qcow2"

/*
 * open.c: downloads one of Quicksand's on first use; NAME@VERSION is another release of it. An
 * unknown name is ERR_NOT_FOUND. An imported image hides Quicksand's of that very name.
 */
struct image *base_open(const struct store *store, const char *name, const struct arch *arch,
			struct err *err);
struct image *base_open_imported(const struct store *store, const char *name, struct err *err);

/* Reads the entry at dir, without holding it or counting as a use. */
struct image *base_read(const char *dir, struct err *err);

/* The same, and takes over a descriptor from store_ensure. */
struct image *base_read_locked(const char *dir, int hold, struct err *err);

/* BASE_DISK for the lowest. The caller frees it. */
char *base_layer_path(const char *dir, size_t index);

/* Whether Quicksand publishes an image of that name which esq can download. */
bool base_is_builtin(const char *name);

/* Whether the name stands for that one here, since no imported image hides it. */
bool base_means_published(const struct store *store, const char *name);

/* Whether it is a spelling of the default image, which no import may hide. */
bool base_is_reserved(const char *name);

/* Whether esq would use an image of that name unasked: as a default, or as a container image. */
bool base_is_picked_by_esq(const char *name);

/* Whether a base image may have that name, and the same as an error for a new one. */
bool base_name_is_valid(const char *name);
bool base_check_new_name(const char *name, struct err *err);

/* The store entry of a base image, present or not; NULL if none can have that name. */
char *base_entry(const struct store *store, const char *name, const struct arch *arch);
char *base_imported_entry(const struct store *store, const char *name);

/* The reverse; NULL if the path is no such entry. The caller frees both. */
char *base_name_of_entry(const struct store *store, const char *path);

/* The CPU for which base_entry gives that path, or NULL. */
const struct arch *base_arch_of_entry(const struct store *store, const char *name,
				      const char *path);

/* The name of the imported image that has this disk, or NULL. It tries `likely` first. */
char *base_find_build(const struct store *store, const char *likely, const char *disk_sha256);

struct base_description {
	const char *name;
	const char *label;
	const char *distribution;
	const struct arch *arch;
	const char *wheel_version; /* NULL for an imported image */
	const char *const *env; /* may be NULL */
	const char *user, *workdir; /* as in struct image */
	const char *const *wheels; /* may be NULL */
	size_t layer_count; /* 0 means 1 */
	bool own_init;
};

/* Completes a directory that has the kernel, the initrd and the layers, by writing its manifest. */
bool base_finish(const char *dir, const struct base_description *description, struct err *err);

/* A manifest's content, which the caller owns, and the reverse: an image with no files yet. */
cJSON *base_describe(const struct image *image);
struct image *base_from_description(const cJSON *manifest, const char *path, struct err *err);

#endif
