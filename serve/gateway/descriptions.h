/* A sandbox as E2B's API shows it. The caller frees each. */
#ifndef ESQ_SERVE_GATEWAY_DESCRIPTIONS_H
#define ESQ_SERVE_GATEWAY_DESCRIPTIONS_H

#include "sandbox/client.h"
#include "serve/gateway/records.h"

/* What the SDKs take to be the version of E2B's guest daemon, and choose their calls by. */
#define ENVD_VERSION "0.6.13"

/* What a client needs to call into it. */
cJSON *describe_access(const struct sandbox_record *record);

/* With its state, times, size and settings, and no token. */
cJSON *describe_details(const struct sandbox_record *record, const struct client *client);

void add_access_tokens(cJSON *object, const struct sandbox_record *record);

#endif
