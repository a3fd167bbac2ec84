/*
 * A sandbox's record as a document, with where the sandbox is. Gateways hold no locks: each writes
 * only over the revision that it has read. A pause or a resume is first written down, so that any
 * gateway can finish it. Any thread may call; most calls block.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_PLACEMENT_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_PLACEMENT_H

#include "serve/gateway/kubernetes/pod_state.h"
#include "serve/gateway/records.h"
#include "util/text.h"

#define SANDBOX_DOCUMENTS "sandboxes."

/*
 * record->place has these (docs/formats.md):
 *   state, since  "running", "pausing", "paused", "resuming" or "lost", and from when
 *   pod, step     unless it is paused or lost; see pod_protocol.h
 *   export        the label under which it is paused, or is about to be
 *   hasMemory     of that export
 *   drained       nobody has asked for the pause, so any use ends it
 *   rules         a digest of the network rules that its owner has
 *   why           it was lost
 */
static inline bool place_is(const struct sandbox_record *record, const char *states)
{
	return word_is_listed(text_of(record->place, "state"), states);
}

static inline bool place_has(const struct sandbox_record *record, const char *flag)
{
	return cJSON_IsTrue(json_get(record->place, flag));
}

/* Takes the value. NULL only removes the field. */
void place_set(const struct sandbox_record *record, const char *key, cJSON *value);
void place_enter(const struct sandbox_record *record, const char *state);

/* These replace the record. A missing one is ERR_NO_SUCH_SANDBOX. */
bool place_peek(struct sandbox_record *record, const char *id, struct err *err);
bool place_read(struct sandbox_record *record, const char *id, struct err *err);

/* These may fail as outdated. Removing also ends its pod and its export. */
bool place_write(const struct sandbox_record *record, struct err *err);
bool place_remove(const struct sandbox_record *record, struct err *err);

/*
 * Finds the pod of one that has a pod. If that is lost, the record is changed to say so, or to
 * paused if the store has its last moment.
 */
bool place_check_pod(struct sandbox_record *record, struct pod *pod, struct err *err);

/* Fails with ERR_NO_SUCH_SANDBOX and the cause, if it is lost. */
bool place_check_kept(const struct sandbox_record *record, struct err *err);

#endif
