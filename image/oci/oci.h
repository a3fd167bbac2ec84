/* Container images. Each blob is checked against its digest; a bad one is ERR_INVALID. */
#ifndef ESQ_IMAGE_OCI_OCI_H
#define ESQ_IMAGE_OCI_OCI_H

#include "image/arch.h"
#include "image/oci/reference.h"
#include "image/rootfs.h"
#include "util/json.h"

#define OCI_MAX_JSON (4 * MIB)
#define OCI_MAX_BYTES (256 * (uint64_t)GIB) /* of all the layers, as they are stored */

/* For a pull on behalf of someone who is not the host's user, and gets no stored login. */
struct pull_terms {
	const char *login; /* USER:PASSWORD in base64, or NULL */
	uint64_t max_bytes;
	void (*adjust)(void *curl, const void *context); /* as in struct download */
	const void *context;
};

/* The last four get the result, and stay the caller's after a failure too. */
struct oci_image {
	const struct arch *arch;
	const struct pull_terms *terms; /* may be NULL */
	const char *scratch; /* an empty folder for the blobs */
	struct fdlist *layers;
	struct strlist *env;
	char **user, **workdir; /* as in struct image */
};

/* From a registry, with the login that ~/.docker/config.json has for it, if any. */
bool oci_pull(const struct oci_image *image, const struct oci_reference *reference,
	      struct err *err);

/* From an OCI or `docker save` archive, or from a folder that one was unpacked into. */
bool oci_load_archive(const struct oci_image *image, int fd, const char *shown, struct err *err);
bool oci_load_folder(const struct oci_image *image, const char *dir, struct err *err);

/* For the readers above: gives the path of a verified blob, which the caller frees, or NULL. */
struct oci_blobs {
	char *(*fetch)(void *context, const char *hex, uint64_t size, bool is_manifest,
		       struct err *err);
	void *context;
};

/* Follows an index or a manifest down to the layers for the image's CPU. */
bool oci_resolve(const struct oci_image *image, const cJSON *top, const struct oci_blobs *blobs,
		 struct err *err);

bool oci_apply_config(const struct oci_image *image, const cJSON *config, struct err *err);
bool oci_add_layer(const struct oci_image *image, const char *path, struct err *err);

#endif
