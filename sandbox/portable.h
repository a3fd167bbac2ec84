/* Moving a named sandbox's moment through an object store (image/portable/portable.h). */
#ifndef ESQ_SANDBOX_PORTABLE_H
#define ESQ_SANDBOX_PORTABLE_H

#include "image/portable/portable.h"
#include "sandbox/client.h"

/*
 * Exports the checkpoint, or if tag is NULL the present. For that it takes a checkpoint and keeps
 * it in place of the last such one, since the next is stored as its changes. Then collects parts.
 */
bool export_sandbox(const struct client *client, const char *tag, struct objects *objects,
		    const char *label, struct portable_totals *totals, struct err *err);

struct import_request {
	const char *label;
	const char *name;
	const char *accel; /* may be NULL */
	bool disk_only;
};

/*
 * Makes a named sandbox with no grants, and starts it. After a failure there is no sandbox, and
 * what has arrived is kept for a day, for the next try with that name.
 */
bool import_sandbox(struct objects *objects, const struct import_request *request,
		    struct portable_totals *totals, struct err *err);

/* Removes what failed imports have kept for longer than that. */
void import_sweep_downloads(void);

#endif
