/* Making a named sandbox from a command line and the config, or bringing it up to date. */
#ifndef ESQ_CMD_LIFECYCLE_CREATE_H
#define ESQ_CMD_LIFECYCLE_CREATE_H

#include "cmd/options/sbx.h"
#include "serve/client/client.h"

/* Zero but for the name is empty. */
struct creation {
	const char *name;
	const struct args *typed;
	const struct args *args; /* with the config's settings */
	struct sandbox_settings settings;
	struct definition definition;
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

/* Lays the new options over those that old was made with. */
bool creation_inherit(struct creation *creation, const struct client *old, struct err *err);

/* Gives a stopped sandbox the new mounts, ports and policy, and warns of what it cannot take.
 */
bool creation_refresh(struct creation *creation, const struct client *client, struct err *err);

#endif
