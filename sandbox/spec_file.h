/* A spec as it is kept in a sandbox's directory. Only the holder of the lock there may write. */
#ifndef ESQ_SANDBOX_SPEC_FILE_H
#define ESQ_SANDBOX_SPEC_FILE_H

#include "sandbox/spec.h"

#define SPEC_FILE "sandbox.json"
#define SPEC_MAX_BYTES (4 * MIB)

bool spec_exists(const char *home);

/* Fills an empty spec, which stays empty after a failure. Damage is ERR_INVALID. */
bool spec_read(struct sandbox_spec *spec, const char *home, struct err *err);

/* Sets aside each copy-on-write mount that only the spec which it replaces has. */
bool spec_write(struct sandbox_spec *spec, const char *home, struct err *err);

/* For one that is not in force, in another file of home. */
bool spec_read_as(struct sandbox_spec *spec, const char *home, const char *file, struct err *err);
bool spec_write_as(const struct sandbox_spec *spec, const char *home, const char *file,
		   struct err *err);

/* Writes it anew if it is in an earlier format. Damage is left for a reader to find. */
bool spec_renew(const char *home, struct err *err);

/* After this the sandbox no longer exists, whatever else its directory has. */
bool spec_remove(const char *home, struct err *err);

#endif
