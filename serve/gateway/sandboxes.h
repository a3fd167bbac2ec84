/*
 * The life cycle of the sandboxes on this host, which are named sandboxes with a record. The calls
 * that take a client need that sandbox's turn, but for sandbox_wake.
 */
#ifndef ESQ_SERVE_GATEWAY_SANDBOXES_H
#define ESQ_SERVE_GATEWAY_SANDBOXES_H

#include "sandbox/client.h"
#include "sandbox/spec.h"
#include "serve/gateway/records.h"

#define WAKE_MS 300000 /* as E2B's */

/* Fills an empty record. The sandbox need not run. */
struct client *sandbox_find(struct sandbox_record *record, const char *id, struct err *err);

/* The caller releases it. */
struct sandbox_spec sandbox_spec_for(const struct sandbox_record *record);

/* Makes and starts the named sandbox that the spec describes. */
typedef bool sandbox_start_fn(const char *name, struct sandbox_spec *spec, const void *source,
			      struct err *err);

/* Counts the lifetime from the moment that it runs. After a failure nothing is left. */
bool sandbox_create(struct sandbox_record *record, int64_t lifetime_ms, sandbox_start_fn *start,
		    const void *source, struct err *err);

bool sandbox_remove(const char *id, struct err *err);

/* The second half of that, for a record that is unfinished. */
bool sandbox_remove_unfinished(const char *id, struct err *err);

bool sandbox_pause(struct sandbox_record *record, const struct client *client, bool keeps_memory,
		   struct err *err);

/* Writes how a pause or a resume has come out. */
bool sandbox_settle(struct sandbox_record *record, const struct client *client, struct err *err);

/* Gives it that lifetime. Without wants_memory, it boots from its disk. */
bool sandbox_resume(struct sandbox_record *record, const struct client *client, bool wants_memory,
		    int64_t lifetime_ms, struct err *err);

/* For traffic: resumes one that is paused and has asked for that. Else ERR_NOT_RUNNING. */
bool sandbox_wake(struct sandbox_record *record, const struct client *client, struct err *err);

/* When it is to be paused or removed; INT64_MAX for never. */
int64_t sandbox_due(const struct sandbox_record *record);

/* Writes a record whose times have changed. */
bool sandbox_store(const struct sandbox_record *record, struct err *err);

#endif
