/* Asks sandboxes what they use. Nothing is measured in the background. Any thread may call. */
#ifndef ESQ_SERVE_GATEWAY_USAGE_H
#define ESQ_SERVE_GATEWAY_USAGE_H

#include "serve/gateway/records.h"

struct surveyed {
	struct sandbox_record record;
	struct client *client;
	bool runs;
	cJSON *usage; /* a sample of /esq/v1/usage; NULL if it is paused or did not answer */
};

struct survey {
	struct surveyed *items; /* the oldest first */
	size_t count;
};

/* Fills an empty survey with the key's sandboxes: all, or with ids only those. Blocks. */
bool survey_take(struct survey *survey, const char *key, const struct strlist *ids,
		 struct err *err);
void survey_release(struct survey *survey);
#define auto_survey_release survey_release

static inline const char *template_of(const struct sandbox_record *record)
{
	return record->alias ? record->alias : record->template_id;
}

#endif
