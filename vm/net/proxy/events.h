/* The proxy's latest decisions. Any thread may call. */
#ifndef ESQ_VM_NET_PROXY_EVENTS_H
#define ESQ_VM_NET_PROXY_EVENTS_H

#include "util/json.h"
#include "vm/net/proxy/failure.h"
#include "vm/net/proxy/matcher.h"

#define EVENT_LIMIT 500

struct event_log;

struct event {
	const char *method, *origin, *path;
	const char *cause, *hint; /* of a failure; may be empty */
	int status;
	enum failure failure;
	int64_t duration_ms;
	bool credential_injected;
};

struct event_log *event_log_new(void);
void event_log_free(struct event_log *log);

/* Keeps a copy, redacted and cut to size. */
void event_log_add(struct event_log *log, const struct event *event, const struct matcher *secrets);

/* Appends the kept events whose id is above after, oldest first. Ids count from 1. */
void event_log_to_json(struct event_log *log, int64_t after, cJSON *array);

/* Whether any request was ever refused or failed. If so, err gets the latest cause. */
bool event_log_last_failure(struct event_log *log, struct err *err);

#endif
