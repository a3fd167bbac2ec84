/* The hashes that wheels had when they were first used, for an index that publishes none. */
#ifndef ESQ_IMAGE_FETCH_FIRST_USE_H
#define ESQ_IMAGE_FETCH_FIRST_USE_H

#include "image/sha256.h"
#include "image/store.h"

/* Leaves the hash empty if there is no record. A damaged one is an error. */
bool first_use_recall(const struct store *store, const char *wheel_file, struct sha256 *hash,
		      struct err *err);

bool first_use_record(const struct store *store, const char *wheel_file, const char *hash,
		      struct err *err);

#endif
