/* Brings what an earlier esq stored up to today's formats. No other code knows the earlier ones. */
#ifndef ESQ_SANDBOX_MIGRATE_H
#define ESQ_SANDBOX_MIGRATE_H

#include "sandbox/spec.h"

/* Fills an empty spec from a sandbox.json of version 1. Writes nothing. */
bool migrate_spec(struct sandbox_spec *spec, const cJSON *old, struct err *err);

/*
 * For the holder of a stopped sandbox's lock. It may be killed at any step and called again. Damage
 * is no failure, and shows when that checkpoint is used. If a checkpoint cannot be written, the
 * others are still migrated.
 */
bool migrate_checkpoints(const char *home, struct err *err);

#endif
