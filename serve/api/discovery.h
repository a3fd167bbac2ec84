/* What a sandbox says about itself. */
#ifndef ESQ_SERVE_API_DISCOVERY_H
#define ESQ_SERVE_API_DISCOVERY_H

#include "serve/http/server.h"

/* What /health and /esq/v1/status say, as one object. With a port, it is the `listening` line. */
cJSON *describe_server(struct server *server, struct vm *vm);

/* {"path", "bytes"}. */
cJSON *describe_save(const char *path);

/* For an item of /mounts: whether the guest's writes reach the host's folder. */
bool mount_writes_to_host(const cJSON *mount);

/* Those of them that are about the network. */
void describe_network(struct vm *vm, cJSON *object);

#endif
