/* Where a host path appears in a guest, going by the `mounts` array of its server. No I/O. */
#ifndef ESQ_SERVE_CLIENT_PATH_MAP_H
#define ESQ_SERVE_CLIENT_PATH_MAP_H

#include "util/json.h"

/* The path itself if it is preserved, else its place in the deepest mount, else NULL. */
char *guest_path_for(const cJSON *mounts, const char *host_path);

/* The deepest mount through which the guest has that path under the same name, or NULL. */
const cJSON *mount_preserving(const cJSON *mounts, const char *host_path);

#endif
