/* Makes a base image of any Linux root file system. A VM does what would need root on the host. */
#ifndef ESQ_VM_BUILD_IMPORT_H
#define ESQ_VM_BUILD_IMPORT_H

#include "vm/build/containerfile.h"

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

#define DEBIAN_DOCKER_IMAGE "debian-docker"
#define CUSTOM_IMAGE "sbx"

/* Each may be NULL, but for the list. */
struct debian_sources {
	const char *image; /* to start from */
	const char *whole_file; /* a Containerfile */
	const char *base_file, *agent_file; /* the two halves of one */
	const char *const *arguments; /* NAME=VALUE for ARGs */
};

/* The recipe in the options may name packages, in place of the usual tools, and a mirror. */
struct debian_request {
	const char *name; /* NULL for one of those above */
	bool with_docker;
	bool replace;
	uint64_t disk_mib; /* 0 for the default */
	struct debian_sources sources; /* these two are for import_custom_debian */
	struct build_choices choices;
};

/* Builds Debian 13 from its mirror alone. Returns as import_image does. */
char *import_debian(const struct store *store, const struct vm_options *options,
		    const struct debian_request *request, struct err *err);
/* Builds DEBIAN_IMAGE unless the store has it, or the name means a save. */
bool import_debian_if_missing(const struct store *store, const struct vm_options *options,
			      struct err *err);
/* Builds from the request's sources, as sbx does. Returns as import_image does. */
char *import_custom_debian(const struct store *store, const struct vm_options *options,
			   const struct debian_request *request, struct err *err);

#endif
