/* Makes a base image of any Linux root file system. A VM does what would need root on the host. */
#ifndef ESQ_VM_IMPORT_H
#define ESQ_VM_IMPORT_H

#include "vm/options.h"

/*
 * Adds a source: a root file system's archive ("-" for stdin), an export, a container image in a
 * registry, an archive or a folder, or a SmolVM image. Blocks until it is in the store, whole, and
 * returns its directory, which the caller frees. options describe the VM that does the work. name
 * may be NULL. Without replace, a name that is taken is ERR_CONFLICT.
 */
char *import_image(const struct store *store, const struct vm_options *options, const char *text,
		   const char *name, bool replace, struct err *err);

/* Like image_open, but a name that is such a source is imported on first use. */
struct image *import_open(const struct store *store, const struct vm_options *options,
			  const char *name, struct err *err);

#define DEBIAN_IMAGE "debian"
#define DEBIAN_DOCKER_IMAGE "debian-docker"

/* The recipe in the options may name packages, in place of the usual tools, and a mirror. */
struct debian_request {
	const char *name; /* NULL for one of the two above */
	bool with_docker;
	bool replace;
};

/* Builds Debian 13 from its mirror alone. Returns as import_image does. */
char *import_debian(const struct store *store, const struct vm_options *options,
		    const struct debian_request *request, struct err *err);

#endif
