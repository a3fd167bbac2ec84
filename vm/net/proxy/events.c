#include "vm/net/proxy/events.h"

#include <pthread.h>
#include <stdio.h>

#include "util/clock.h"
#include "util/text.h"
#include "vm/net/proxy/redact.h"

#define METHOD_LIMIT 32
#define ORIGIN_LIMIT 512
#define TEXT_LIMIT 2048

struct entry {
	struct event event; /* its strings point into texts */
	struct strlist texts;
	int64_t time_ns;
};

struct event_log {
	pthread_mutex_t lock;
	int64_t count;
	struct err last_failure;
	struct entry ring[EVENT_LIMIT];
};

struct event_log *event_log_new(void)
{
	struct event_log *log = xcalloc(1, sizeof(*log));

	pthread_mutex_init(&log->lock, NULL);
	return log;
}

void event_log_free(struct event_log *log)
{
	for (size_t i = 0; i < EVENT_LIMIT; i++)
		strlist_release(&log->ring[i].texts);
	pthread_mutex_destroy(&log->lock);
	free(log);
}

static void keep(struct entry *entry, const char **text, size_t limit,
		 const struct matcher *secrets)
{
	AUTO(buf_release) struct buf clean = { 0 };
	char *kept;

	redact(secrets, *text, strlen(*text), &clean);
	*text = kept = xstrndup(buf_str(&clean), limit);
	strlist_add_owned(&entry->texts, kept);
}

void event_log_add(struct event_log *log, const struct event *event, const struct matcher *secrets)
{
	struct entry entry = { .event = *event, .time_ns = clock_ns(CLOCK_REALTIME) };

	keep(&entry, &entry.event.method, METHOD_LIMIT, secrets);
	keep(&entry, &entry.event.origin, ORIGIN_LIMIT, secrets);
	keep(&entry, &entry.event.path, TEXT_LIMIT, secrets);
	keep(&entry, &entry.event.cause, TEXT_LIMIT, secrets);
	keep(&entry, &entry.event.hint, TEXT_LIMIT, secrets);

	pthread_mutex_lock(&log->lock);
	struct entry *slot = &log->ring[log->count++ % EVENT_LIMIT];

	strlist_release(&slot->texts);
	*slot = entry;
	if (event->failure && event->failure != FAILURE_CLIENT_GONE) {
		err_set(&log->last_failure, ERR_FAILED, "%s", entry.event.cause);
		err_hint(&log->last_failure, "%s", entry.event.hint);
	}
	pthread_mutex_unlock(&log->lock);
}

static void add_entry(cJSON *array, const struct entry *entry, int64_t id)
{
	const struct event *event = &entry->event;
	const struct failure_info *info = failure_info(event->failure);
	cJSON *object = json_add_object(array, NULL);
	char timestamp[40];

	snprintf(timestamp, sizeof(timestamp), "%.19s.%06d+00:00",
		 format_time(entry->time_ns / NS_PER_S).text,
		 (int)(entry->time_ns % NS_PER_S / 1000));
	json_add_int(object, "id", id);
	json_add_string(object, "timestamp", timestamp);
	json_add_string(object, "method", event->method);
	json_add_string(object, "origin", event->origin);
	json_add_string(object, "path", event->path);
	json_add_int(object, "status", event->status);
	json_add_string(object, "decision", info->decision);
	json_add_string(object, "reason", info->reason);
	json_add_int(object, "durationMs", event->duration_ms);
	json_add_bool(object, "credentialInjected", event->credential_injected);
	if (*event->cause)
		json_add_string(object, "cause", event->cause);
	if (*event->hint)
		json_add_string(object, "hint", event->hint);
}

void event_log_to_json(struct event_log *log, int64_t after, cJSON *array)
{
	pthread_mutex_lock(&log->lock);
	for (int64_t index = MAX(after, log->count - EVENT_LIMIT); index < log->count; index++)
		add_entry(array, &log->ring[index % EVENT_LIMIT], index + 1);
	pthread_mutex_unlock(&log->lock);
}

bool event_log_last_failure(struct event_log *log, struct err *err)
{
	pthread_mutex_lock(&log->lock);
	bool any = log->last_failure.kind != ERR_NONE;

	if (any)
		*err = log->last_failure;
	pthread_mutex_unlock(&log->lock);
	return any;
}
