/* Making a named sandbox from a command line and the config. */
#ifndef ESQ_CMD_LIFECYCLE_CREATE_H
#define ESQ_CMD_LIFECYCLE_CREATE_H

#include "cmd/options/sbx.h"
#include "sandbox/client.h"

/* Zero but for the name is empty. */
struct creation {
	const char *name;
	const struct args *typed;
	const struct args *args; /* with the config's settings */
	struct sandbox_settings settings;
	struct sandbox_spec spec; /* what all of those ask for */
	struct sandbox_spec typed_spec; /* what the command line alone does, with its --spec */
	struct sandbox_spec
		config_spec; /* the config alone, approved or not: only to compare with */
	bool attaches; /* or else the options for that become the sandbox's defaults */
	bool needs_agent; /* the default one, if none is named */
	bool is_made; /* by creation_run, which also started it */
};

/* Reads the config, unless it is that of another project than the sandbox's, and the arguments. */
bool creation_read(struct creation *creation, const struct args *args, struct err *err);
void creation_release(struct creation *creation);
#define auto_creation_release creation_release

/* Makes the sandbox and starts it. old, unless NULL, is removed once nothing else can go wrong. */
bool creation_run(struct creation *creation, const struct client *old, struct err *err);

/* Lays the new options over those that old has. */
bool creation_inherit(struct creation *creation, const struct client *old, struct err *err);

/* Where the sandbox's proxy will hold an API key, the variables get its placeholder instead. */
void shield_keys(struct strlist *env, const struct sandbox_spec *sandbox);

/* Gives a copy of a policy file that the guest could edit, which each start would obey. */
bool shield_policy(struct sandbox_spec *spec, const char *project, struct err *err);

/* Whether the config gives the field an empty list, which a spec cannot tell from silence. */
bool config_empties_field(const struct spec_field *field);

/* Without --trust-config, refuses a new mount of the config's that the guest may have arranged. */
bool creation_approve_mounts(const struct creation *creation, const struct sandbox_spec *before,
			     const struct mount_list *after, struct err *err);

#endif
