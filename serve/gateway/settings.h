/* Reads what a caller asks of a sandbox, from the fields of a control call. */
#ifndef ESQ_SERVE_GATEWAY_SETTINGS_H
#define ESQ_SERVE_GATEWAY_SETTINGS_H

#include "serve/gateway/call.h"

/* The field's seconds, or else the usual ones, within the operator's limit. */
bool read_lifetime(const cJSON *body, const char *key, int64_t usual_seconds, int64_t *ms,
		   struct err *err);

bool read_retention(const cJSON *body, struct sandbox_record *record, struct err *err);

/* Of a new sandbox: all but its template, variables and lifetime. */
bool read_settings(struct request *request, const cJSON *body, struct sandbox_record *record,
		   struct err *err);

/* Replaces the rules for what it may reach. */
bool read_network_update(struct request *request, const cJSON *body, struct sandbox_record *record,
			 struct err *err);

#endif
