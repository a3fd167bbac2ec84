/* What a model is told that its sandbox can reach: folders of the host, and addresses. */
#ifndef ESQ_SERVE_MCP_REACH_H
#define ESQ_SERVE_MCP_REACH_H

#include "sandbox/client.h"
#include "sandbox/spec.h"
#include "vm/options.h"

/* Both give an object, as in docs/mcp.md, for the caller to free. The second needs no VM. */
cJSON *reach_of_client(const struct client *client, struct err *err);
cJSON *reach_of_spec(const struct sandbox_spec *spec, const struct vm_options *options,
		     struct err *err);

#endif
