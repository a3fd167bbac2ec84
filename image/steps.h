/*
 * The cache of a build's steps. An entry has all the layers that its stage had put over the base
 * image by then, as hard links, so it needs no other entry.
 */
#ifndef ESQ_IMAGE_STEPS_H
#define ESQ_IMAGE_STEPS_H

#include "image/store.h"
#include "util/text.h"

#define STEPS_FOLDER "steps"
#define STEPS_MAX_BYTES (16 * (uint64_t)GIB)

/* Zero is an empty one. */
struct step_result {
	struct short_text id; /* new each time that the step runs, so later keys change with it */
	struct strlist layers; /* lowest first */
};

void step_result_release(struct step_result *result);
#define auto_step_result_release step_result_release

/* Returns a descriptor that keeps the entry's files there, or -1 if it is missing or damaged. */
int steps_find(const struct store *store, const char *key, struct step_result *result);

/* Replaces any entry of that key, unless another build is reading it. */
bool steps_keep(const struct store *store, const char *key, const char *image_id,
		const struct step_result *result, struct err *err);

/* A folder beside the entries, for one build. Once *hold is closed, any clean-up removes it. */
char *steps_workshop(const struct store *store, int *hold, struct err *err);

/* Which entries go. Those that were used last stay, as many as fit. */
struct steps_cleanup {
	uint64_t max_bytes;
	int64_t spared_since; /* those used since then stay even if they do not fit */
	bool (*is_useless)(const char *image_id, int64_t last_use,
			   const void *context); /* or NULL */
	const void *context;
	bool dry_run;
};

/* Returns the bytes freed. */
uint64_t steps_clean(const struct store *store, const struct steps_cleanup *cleanup);

#endif
