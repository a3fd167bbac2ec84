/*
 * JSON objects that several gateways share, in place of files in the gateway's folder. A name is
 * words with dots between them, of which the first says what kind it is. Any thread may call.
 */
#ifndef ESQ_SERVE_GATEWAY_DOCUMENTS_H
#define ESQ_SERVE_GATEWAY_DOCUMENTS_H

#include "util/json.h"

struct documents {
	/* These two answer from a copy, which may lag behind other gateways' changes. */
	void (*list)(const char *prefix, struct strlist *rests);
	cJSON *(*peek)(const char *name); /* NULL if there is none */

	/* A missing one is ERR_NOT_FOUND. */
	cJSON *(*read)(const char *name, struct err *err);

	/*
	 * What was read has a "revision", and these fail as outdated unless that is still the
	 * latest. A document without one is new. Writing brings the revision up to date.
	 */
	bool (*write)(const char *name, cJSON *document, struct err *err);
	bool (*remove)(const char *name, const cJSON *document, struct err *err);
};

static inline bool err_outdated(struct err *err)
{
	err_set(err, ERR_BUSY, "another request has changed it meanwhile");
	err->sys_errno = ESTALE;
	return err_hint(err, "try again");
}

static inline bool is_outdated(const struct err *err)
{
	return err->sys_errno == ESTALE;
}

#endif
