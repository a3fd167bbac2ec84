/* Starting a sandbox in a pod, and moving it between a pod and the store. All of these block. */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_MOVES_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_MOVES_H

#include "serve/gateway/kubernetes/placement.h"

/* A template for pod_protocol.h: that export of a sandbox like this. The caller frees it. */
cJSON *template_of_export(const struct sandbox_record *record, const char *label, bool with_memory);

/* Counts the lifetime from the moment that it runs. After a failure nothing is left. */
bool move_in(struct sandbox_record *record, int64_t lifetime_ms, const cJSON *template,
	     struct err *err);

enum pause_kind {
	PAUSE_WITH_MEMORY,
	PAUSE_WITHOUT_MEMORY,
	PAUSE_AT_LEAST_DISK,
};

/* After a failure it goes on running. These two and the next may fail as outdated. */
bool move_to_store(struct sandbox_record *record, enum pause_kind kind, struct err *err);
bool move_from_store(struct sandbox_record *record, bool wants_memory, int64_t lifetime_ms,
		     struct err *err);

/* Turns a drain's pause into a caller's. */
bool move_stay_in_store(struct sandbox_record *record, bool keeps_memory, struct err *err);

/* Finishes a pause or a resume, whoever began it. If it has to be undone, that is a failure. */
bool move_settle(struct sandbox_record *record, struct err *err);

/* Of the network rules that the record and the operator now ask for. */
struct short_text rules_digest(const struct sandbox_record *record);

/* Gives those to the sandbox if it runs, and then notes that in the record. */
bool rules_renew(const char *id, struct err *err);

#endif
