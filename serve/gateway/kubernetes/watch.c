#include "serve/gateway/kubernetes/watch.h"

#include <inttypes.h>
#include <poll.h>
#include <sodium.h>

#include "serve/gateway/kubernetes/api.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "util/thread.h"

#define PAGE_OBJECTS 100
#define WATCH_SECONDS 120
#define LIVE_MS 300000
#define RETRY_MS 1000

static bool list_all(struct watch *watch, struct err *err)
{
	AUTO(free) char *next = xstrdup("");

	do {
		AUTO(free) char *path =
			xasprintf("%s?labelSelector=%s&limit=%d&continue=%s", watch->resource,
				  watch->selector, PAGE_OBJECTS, next);
		AUTO(cJSON_Delete) cJSON *page = api_call("GET", path, NULL, err);
		const char *token = text_of(json_get(page, "metadata"), "continue");

		if (!object_version(page))
			return page && err_set(err, ERR_FAILED, "Kubernetes gave no list");
		mirror_take_page(watch->mirror, page, !*next, !*token);
		free(next);
		next = api_escape(token);
	} while (*next);
	watch->heard_at = now_ms();
	return true;
}

struct stream {
	struct watch *watch;
	struct buf in;
};

static bool take_events(const char *data, size_t len, void *context)
{
	struct stream *stream = context;

	buf_add(&stream->in, data, len);
	return mirror_take_events(stream->watch->mirror, &stream->in);
}

/* The server ends each watch in time, so one that hangs is noticed. */
static bool watch_once(struct watch *watch, struct err *err)
{
	struct stream stream = { watch };
	AUTO(free) char *path = xasprintf(
		"%s?labelSelector=%s&watch=1&allowWatchBookmarks=true&timeoutSeconds=%d"
		"&resourceVersion=%" PRIu64,
		watch->resource, watch->selector, WATCH_SECONDS, mirror_position(watch->mirror));
	bool ended = api_stream(path, take_events, &stream, err);

	buf_release(&stream.in);
	if (ended)
		watch->heard_at = now_ms();
	return ended;
}

/* After any failure, such as a version that has expired, only a new list is sure to be right. */
static void *follow(void *context)
{
	struct watch *watch = context;

	for (bool is_listed = true;;) {
		int64_t next = now_ms() + RETRY_MS + randombytes_uniform(RETRY_MS);
		struct err err = { 0 };

		is_listed = (is_listed || list_all(watch, &err)) && watch_once(watch, &err);
		if (!is_listed)
			report_event("listing the %s anew: %s", watch->resource, err.message);
		poll(NULL, 0, ms_until(next));
	}
	return NULL;
}

bool watch_open(struct watch *watch, const char *labels, bool follows, struct err *err)
{
	watch->selector = api_escape(labels);
	watch->mirror = mirror_new(watch->summarize);
	return list_all(watch, err) && (!follows || thread_create(NULL, follow, watch, err));
}

bool watch_is_live(const struct watch *watch)
{
	return now_ms() - watch->heard_at < LIVE_MS;
}

cJSON *watch_send(struct watch *watch, const char *method, const char *name, const cJSON *body,
		  struct err *err)
{
	AUTO(free) char *path = name ? path_join(watch->resource, name) : xstrdup(watch->resource);
	uint64_t known = name ? mirror_get(watch->mirror, name, NULL) : 0;
	cJSON *reply = api_call(method, path, body, err);

	if (reply)
		mirror_note(watch->mirror, reply);
	else if (name && err->kind == ERR_NOT_FOUND)
		mirror_forget(watch->mirror, name, known);
	return reply;
}

bool watch_refresh(struct watch *watch, const char *name, struct err *err)
{
	struct err failure = { 0 };
	AUTO(cJSON_Delete) cJSON *object = watch_send(watch, "GET", name, NULL, &failure);

	if (object || failure.kind == ERR_NOT_FOUND)
		return true;
	*err = failure;
	return false;
}
