/* What a sandbox says about itself. */
#ifndef ESQ_SERVE_DISCOVERY_H
#define ESQ_SERVE_DISCOVERY_H

#include "util/json.h"
#include "vm/sandbox.h"

/* Adds the fields of /health, which the `listening` line has too. */
void describe_sandbox(struct sandbox *sandbox, cJSON *object);

/* Those of them that are about the network. */
void describe_network(struct sandbox *sandbox, cJSON *object);

#endif
