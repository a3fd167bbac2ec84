/* Makes a base image from a Containerfile, by running its steps in VMs. */
#ifndef ESQ_VM_BUILD_CONTAINERFILE_H
#define ESQ_VM_BUILD_CONTAINERFILE_H

#include "image/containerfile/containerfile.h"
#include "vm/options.h"

#define BASE_ARGUMENT "BASE_IMAGE"

/* For RUN --mount=type=secret. */
struct build_secret {
	char *id;
	struct buf value;
};

/* What the user may choose for any Containerfile. All may be zero. */
struct build_choices {
	/*
	 * The context. Without one, the build is as sbx's: each file copies from its own folder,
	 * FROM may name a path, and the image gets no user or directory.
	 */
	const char *dir;
	const char *target;
	const struct build_secret *secrets;
	size_t secret_count;
	bool no_cache;
	unsigned fresh_from_line; /* the steps from that line on skip the cache; 0 for none */
	bool offline; /* else steps reach the registries, and what the options allow */
	bool only_allowed; /* they reach just what the options allow */
};

struct build_request {
	const char *name;
	bool replace;
	const struct containerfile *file;
	struct build_choices choices;
	const struct strlist *arguments; /* NAME=VALUE for its ARGs */
	const struct strlist *typed_arguments; /* the names of those that the user gave */
	const struct recipe_options *recipe; /* what to install over the BASE_ARGUMENT image */
	uint64_t disk_mib; /* 0 for the default */
};

/* Blocks. Returns the image's directory, which the caller frees. options describe the VMs. */
char *build_image_from_file(const struct store *store, const struct vm_options *options,
			    const struct build_request *request, struct err *err);

#endif
