/* The API server of the cluster that this pod is in, and its own namespace there. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_API_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_API_H

#include "util/json.h"

#define API_PATIENCE_MS 30000
#define API_REPLY_MAX (160 * MIB) /* a page of the largest Secrets */

/* Call it before any thread starts. After that, any thread may call the rest, which blocks. */
bool api_open(struct err *err);

/*
 * path is below the namespace, such as "pods/NAME". body may be NULL. It tries again as the server
 * asks, for API_PATIENCE_MS. 404 is ERR_NOT_FOUND, 409 is outdated (serve/gateway/documents.h), and
 * a quota that is used up is ERR_BUSY. The caller frees the reply.
 */
cJSON *api_call(const char *method, const char *path, const cJSON *body, struct err *err);

/* Hands on a reply as it comes, until that ends or take gives false. It tries once. */
bool api_stream(const char *path, bool (*take)(const char *data, size_t len, void *context),
		void *context, struct err *err);

/* For a value in a query. The caller frees it. */
char *api_escape(const char *text);

#endif
