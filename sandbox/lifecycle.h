/* Making, starting and stopping sandboxes. sandbox/unapplied.h removes one. */
#ifndef ESQ_SANDBOX_LIFECYCLE_H
#define ESQ_SANDBOX_LIFECYCLE_H

#include "image/image.h"
#include "sandbox/client.h"
#include "sandbox/spec.h"
#include "sandbox/start.h"

/*
 * Makes a named sandbox and starts it. If image is NULL, checks the spec and prepares the image
 * that it asks for. After a failure there is no sandbox.
 */
bool create_named(const char *name, const struct sandbox_spec *spec, const struct image *image,
		  struct err *err);

/* Takes the lock of a new, unnamed sandbox, whose spec is written. See sandbox/unnamed.h. */
struct owner *create_unnamed(const struct sandbox_spec *spec, bool is_private, struct err *err);

/* Makes one and starts it in the background. Returns what start_owner does. */
cJSON *start_unnamed(const struct sandbox_spec *spec, const struct start_options *options,
		     struct err *err);

/* Sets *owner to the lock of a stopped sandbox, or to NULL for a running one. */
bool claim_if_stopped(const struct client *client, struct owner **owner, struct err *err);

/* Starts a named sandbox that is claimed, from a checkpoint unless that is NULL. */
bool start_claimed(const struct owner *owner, const char *checkpoint, struct err *err);

/* Starts it if need be, and returns once it takes commands. */
bool ensure_running(const struct client *client, struct err *err);

/* Stops it if need be, at once if force is set, and takes its lock. */
struct owner *stop_and_claim(const struct client *client, bool force, struct err *err);

/* Whether the guest runs anything but esq's agent. True if it cannot tell. */
bool guest_runs_programs(const struct client *client);

#endif
