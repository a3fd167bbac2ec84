/*
 * A pod has no credentials for the store. It gets a grant, with which a gateway fetches or stores
 * one export for it, among those of one key. Parts are that key's, and not the export's. A grant is
 * a plain name, and takes a bucket's place.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_GRANT_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_GRANT_H

#include "util/text.h"

struct grant {
	struct short_text folder, label; /* digits and letters; the label may be empty */
	bool writes;
	int64_t expires_at; /* Unix milliseconds */
};

/* The caller frees it. */
char *grant_print(const struct grant *grant);

/* False unless a gateway has printed it, and it has not expired. */
bool grant_parse(const char *text, int64_t now, struct grant *grant);

/* Whether it allows that method on the object FOLDER/NAME, or with a NULL name a listing. */
bool grant_allows(const struct grant *grant, const char *method, const char *folder,
		  const char *name);

#endif
