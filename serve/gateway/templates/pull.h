/* Pulls a container image for a caller, who gets none of the host's logins, images or addresses. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_PULL_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_PULL_H

#include "image/image.h"
#include "util/json.h"
#include "vm/options.h"

#define PULLED_IMAGES_KEPT 8 /* for each key */

/* Checks a build's fromImage and fromImageRegistry. */
bool pull_check(const cJSON *request, struct err *err);

/*
 * The store's state folder is the key's. It reaches public hosts, and what the options allow. An
 * image that the key has pulled before is used again, unless the request says force.
 */
struct image *pull_image(const struct store *store, const struct vm_options *options,
			 const cJSON *request, struct err *err);

#endif
