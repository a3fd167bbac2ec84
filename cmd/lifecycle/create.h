/* Making a named sandbox from a command line and the config, or bringing it up to date. */
#ifndef ESQ_CMD_LIFECYCLE_CREATE_H
#define ESQ_CMD_LIFECYCLE_CREATE_H

#include "cmd/options/sbx.h"
#include "serve/client/client.h"

/* Zero but for the name is empty. */
struct order {
	const char *name;
	const struct args *typed;
	const struct args *args; /* with the config's settings */
	struct sandbox_settings settings;
	struct definition definition;
	bool attaches; /* or else the options for that become the sandbox's defaults */
	bool needs_agent; /* the default one, if none is named */
	bool is_made; /* by order_make, which also started it */
};

/* Reads the config, unless it is that of another project than the sandbox's, and the arguments. */
bool order_read(struct order *order, const struct args *args, struct err *err);
void order_release(struct order *order);
#define auto_order_release order_release

/* Makes the sandbox and starts it. old, unless NULL, is removed once nothing else can go wrong. */
bool order_make(struct order *order, const struct client *old, struct err *err);

/* Lays the order's options over those that old was made with. */
bool order_inherit(struct order *order, const struct client *old, struct err *err);

/* Gives a stopped sandbox the order's mounts, ports and policy, and warns of what it cannot take.
 */
bool order_refresh(struct order *order, const struct client *client, struct err *err);

#endif
