/* How a sandbox was asked for, as kept in its directory: all that a start or a fork needs. */
#ifndef ESQ_SANDBOX_DEFINITION_H
#define ESQ_SANDBOX_DEFINITION_H

#include "util/json.h"

#define DEFINITION_FILE "sandbox.json"
#define DEFINITION_FORMAT 1

/* Zero is an empty one. */
struct definition {
	char *directory; /* where it was made, and where the options' relative paths start */
	struct strlist options; /* each as --NAME or --NAME=VALUE */
	char *forked_from; /* or NULL */
	int64_t created_at;
	cJSON *resolved_paths; /* for some of the options, what their paths led to; may be NULL */
	struct strlist
		set_aside; /* each --mount-cow that it once had; the disk has their changes */
};

bool definition_exists(const char *home);
bool definition_read(struct definition *definition, const char *home, struct err *err);

/* Adds to set_aside each --mount-cow that only the definition which it replaces has. */
bool definition_write(const struct definition *definition, const char *home, struct err *err);

/* For one that is not in force, in another file of home. Its words may be any bytes. */
bool definition_read_as(struct definition *definition, const char *home, const char *file,
			struct err *err);
bool definition_write_as(const struct definition *definition, const char *home, const char *file,
			 struct err *err);

/* After this the sandbox no longer exists, whatever else its directory has. */
bool definition_remove(const char *home, struct err *err);

/* Takes out every use of the option that word, --NAME or --NAME=VALUE, is a use of. */
void definition_drop_option(struct definition *definition, const char *word);

/* The last value of the option, which is given as --NAME; NULL if it has none. */
const char *definition_value(const struct definition *definition, const char *option);

void definition_release(struct definition *definition);
#define auto_definition_release definition_release

#endif
