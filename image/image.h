/* A bootable image: a kernel, the initrd that holds its modules, and a chain of disk layers. */
#ifndef ESQ_IMAGE_IMAGE_H
#define ESQ_IMAGE_IMAGE_H

#include "image/arch.h"
#include "image/store.h"
#include "util/strlist.h"

#define DEFAULT_IMAGE "alpine"
#define DEBIAN_IMAGE "debian" /* the default under an agent */

/* The installed image that holds the kernel and the lowest layers. Saves lie over one. */
struct image_base {
	char *name;
	char *distribution; /* its release, such as 3.23, or "" */
	size_t layer_count; /* more than one if it is one of Quicksand's overlays */
	char *disk_sha256;
	char *wheel_version; /* NULL for an imported image */
	struct strlist
		wheels; /* PACKAGE=SHA256 of what it came from; no hash if that was installed */
};

struct image {
	struct image_base base;
	char *dir; /* where its top layer is kept; as a name, it opens just this image again */
	char *label; /* for people, and for /health */
	char *id; /* hex digits that change whenever any file below does */
	const struct arch *arch;
	char *kernel; /* in a form that QEMU's -kernel takes */
	char *initrd;
	struct strlist layers; /* qcow2 files, lowest first; their backing names mean nothing */
	uint64_t disk_bytes; /* the top layer's virtual size */
	struct strlist env; /* NAME=VALUE that a container image gives its commands */
	char *user; /* USER or USER:GROUP that its commands run as; NULL for root */
	char *workdir; /* the absolute path where they start, or NULL */
	bool own_init; /* its own init is to be PID 1 */
	bool in_user_folder; /* the layers over its base are, so a person may overwrite them */
	int *holds; /* from store_ensure: they keep the files in use */
	size_t hold_count;
};

/*
 * Finds the image of that name or path (NULL for the default), downloading it on first use. For
 * one that is present this reads no large file and loads no library, since every warm start comes
 * through here. One that is not for the CPU that the store asks for is refused.
 */
struct image *image_open(const struct store *store, const char *name, struct err *err);
void image_close(struct image *image);
DEFINE_AUTO(image_close, struct image *)

/*
 * NAME, or NAME-ARCH if the store asks for a CPU that is not the host's. image_open prefers an
 * imported image of that name, so one name can stand for an image on each CPU. The caller frees it.
 */
char *image_name_for_arch(const struct store *store, const char *name);

/* Whether a file or a save may answer to that name; see store_choosing. */
bool image_may_be_path(const struct store *store, const char *name);

/* Fails if the store asks for another CPU than that of the thing so named. */
bool image_check_arch(const struct store *store, const char *name, const struct arch *arch,
		      struct err *err);

/* Checks a qcow2 file and lays it on top. */
bool image_add_layer(struct image *image, const char *path, struct err *err);

/* Takes over a descriptor from store_ensure. */
void image_add_lock(struct image *image, int hold);

#endif
