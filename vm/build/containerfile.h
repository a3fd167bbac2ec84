/* Makes a base image from a Containerfile, by running its steps in a VM. */
#ifndef ESQ_VM_BUILD_CONTAINERFILE_H
#define ESQ_VM_BUILD_CONTAINERFILE_H

#include "image/containerfile/containerfile.h"
#include "vm/options.h"

struct build_request {
	const char *name;
	bool replace;
	bool offline; /* else RUN reaches the registries, and what the options allow */
	const struct containerfile *file;
	const struct strlist *arguments; /* NAME=VALUE for its ARGs */
	const char *const *wanted_arguments; /* names that it is a mistake not to have an ARG for */
	const struct recipe_options *recipe; /* what to install before the first step */
	uint64_t disk_mib; /* 0 for the default */
};

/* Blocks. Returns the image's directory, which the caller frees. options describe the VM. */
char *build_image_from_file(const struct store *store, const struct vm_options *options,
			    const struct build_request *request, struct err *err);

#endif
