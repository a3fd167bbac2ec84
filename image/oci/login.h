/* The login that Docker keeps for a registry: in its config file, or in a credential helper. */
#ifndef ESQ_IMAGE_OCI_LOGIN_H
#define ESQ_IMAGE_OCI_LOGIN_H

#include "util/mem.h"

/* Both are NULL if there is no login. */
struct oci_login {
	char *basic; /* USER:PASSWORD in base64 */
	char *identity_token; /* an OAuth refresh token */
};

/*
 * Blocks while a helper runs. A helper that fails only causes a warning, since a public image needs
 * no login.
 */
struct oci_login oci_login_find(const char *registry);

void oci_login_release(struct oci_login *login);

#endif
