/* The name of a container image in a registry, and the challenge with which one asks for a login.
 */
#ifndef ESQ_IMAGE_OCI_REFERENCE_H
#define ESQ_IMAGE_OCI_REFERENCE_H

#include "util/mem.h"

#define DOCKER_HUB "docker.io"

struct oci_reference {
	char registry[256]; /* a host, perhaps with a port */
	char repository[256];
	char version[129]; /* a tag or a digest */
};

/*
 * Reads [docker://][REGISTRY/]NAME[:TAG][@DIGEST]. It must have more than NAME, so that a mistyped
 * image or save is never sent to Docker Hub.
 */
bool oci_reference_parse(const char *text, struct oci_reference *out);

/* The 64 hex digits of "sha256:...", or NULL. Accepts NULL. */
const char *oci_digest_hex(const char *digest);

/* A parameter of `Scheme a="b",c=d`, which the caller frees; NULL if it is missing. */
char *oci_challenge_value(const char *challenge, const char *name);

#endif
