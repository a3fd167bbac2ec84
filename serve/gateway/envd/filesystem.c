/* /filesystem.Filesystem/METHOD: calls on a sandbox's names, and watches. */
#include "serve/gateway/call.h"
#include "serve/gateway/envd/connect.h"
#include "serve/gateway/envd/file_task.h"
#include "serve/gateway/envd/files.h"
#include "util/clock.h"
#include "util/text.h"

#define WATCH_FIELDS "path recursive includeEntry allowNetworkMounts"

static const struct method {
	const char *name, *fields;
	enum envd_record call, answer;
	const char *before, *after; /* the reply, around its answers */
} methods[] = {
	{ "Stat", "path", ENVD_STAT, ENVD_ENTRY, "{\"entry\":", "}" },
	{ "ListDir", "path depth", ENVD_LIST, ENVD_ENTRY, "{\"entries\":[", "]}" },
	{ "MakeDir", "path", ENVD_MAKE_DIRECTORY, ENVD_ENTRY, "{\"entry\":", "}" },
	{ "Move", "source destination", ENVD_MOVE, ENVD_ENTRY, "{\"entry\":", "}" },
	{ "Remove", "path", ENVD_REMOVE, ENVD_DONE, "{", "}" },
	{ "WatchDir", WATCH_FIELDS, ENVD_WATCH },
	{ "CreateWatcher", WATCH_FIELDS, ENVD_ADD_WATCHER, ENVD_WATCHER, "", "" },
	{ "GetWatcherEvents", "watcherId", ENVD_TAKE_EVENTS, ENVD_EVENT, "{\"events\":[", "]}" },
	{ "RemoveWatcher", "watcherId", ENVD_REMOVE_WATCHER, ENVD_DONE, "{", "}" },
};

static bool read_flag(const cJSON *message, const char *key, enum envd_flag flag,
		      struct file_order *order, struct err *err)
{
	bool is_set = false;
	bool is_valid = field_bool(message, key, &is_set, err);

	order->flags |= is_set ? flag : 0;
	return is_valid;
}

static bool read_fields(const cJSON *message, struct file_order *order, struct err *err)
{
	bool moves = order->type == ENVD_MOVE;
	int64_t depth = 0;

	if (!field_string(message, moves ? "source" : "path", &order->path, err) ||
	    !field_string(message, "destination", &order->destination, err) ||
	    !field_string(message, "watcherId", &order->watcher, err) ||
	    !field_int(message, "depth", 0, UINT32_MAX, &depth, err) ||
	    !read_flag(message, "recursive", ENVD_RECURSIVE, order, err) ||
	    !read_flag(message, "includeEntry", ENVD_WITH_ENTRIES, order, err) ||
	    !read_flag(message, "allowNetworkMounts", ENVD_ON_NETWORK_MOUNTS, order, err))
		return false;
	order->depth = (uint64_t)depth;

	/* To envd an empty path is the home, which a caller's unset variable would then remove. */
	if (((moves || order->type == ENVD_REMOVE) && (!order->path || !*order->path)) ||
	    (moves && (!order->destination || !*order->destination)))
		return err_set(err, ERR_INVALID, "a path to move or remove must not be empty");
	return true;
}

static struct file_task *start_task(struct request *request, const struct method *method,
				    struct connect_timers *timers, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *message =
		(method->call == ENVD_WATCH ? connect_read_framed : connect_read_unary)(
			&request->headers, &request->body, err);
	AUTO(free) char *user = NULL;
	struct file_order order = { method->call };
	const cJSON *field;

	cJSON_ArrayForEach(field, message) {
		if (!word_is_listed(field->string, method->fields)) {
			AUTO(free) char *feature =
				xasprintf("the field '%.64s' of %s", field->string, method->name);

			refuse_feature(request, feature, err);
			return NULL;
		}
	}
	if (!message || !read_fields(message, &order, err) ||
	    !connect_read_timers(&request->headers, timers, err) ||
	    !connect_read_user(&request->headers, &user, err))
		return NULL;
	order.user = user;

	struct file_task *task = file_task_start(request, order, err);

	if (task && timers->timeout_ms)
		task->deadline = now_ms() + timers->timeout_ms;
	return task;
}

struct watch_stream {
	struct file_task *task; /* NULL once the last frame is made */
	int64_t keepalive_ms;
	bool started;
	struct buf frames;
};

static void free_stream(void *state)
{
	struct watch_stream *stream = state;

	file_task_free(stream->task);
	buf_release(&stream->frames);
	free(stream);
}

static void end_stream(struct watch_stream *stream, const struct err *err)
{
	AUTO(free) char *message = call_error_text(err);

	connect_add_end(&stream->frames, connect_code(err), message);
	file_task_free(take_ptr(&stream->task));
}

/* No keepalive may come before the start. */
static bool add_frame(struct watch_stream *stream, struct err *err)
{
	struct file_answer *answer = &stream->task->answer;

	if (!(stream->started
		      ? file_task_next_until(stream->task, now_ms() + stream->keepalive_ms, err)
		      : file_task_next(stream->task, err)))
		return false;
	if (answer->type && answer->type != (stream->started ? ENVD_EVENT : ENVD_STARTED))
		return file_answer_refuse(err);

	cJSON *message = cJSON_CreateObject();

	if (answer->value)
		json_add(message, "filesystem", take_ptr(&answer->value));
	else
		json_add_object(message, stream->started ? "keepalive" : "start");
	connect_add_message(&stream->frames, message);
	stream->started = true;
	return true;
}

static ssize_t read_frames(struct request *request, char *data, size_t max)
{
	struct watch_stream *stream = call_of(request)->state;
	struct err err = { 0 };

	if (!stream->frames.len && stream->task && !add_frame(stream, &err))
		end_stream(stream, &err);

	size_t len = MIN(max, stream->frames.len);

	memcpy(data, buf_str(&stream->frames), len);
	buf_consume(&stream->frames, len);
	return (ssize_t)len;
}

static bool reply_events(struct request *request, struct file_task *task, int64_t keepalive_ms)
{
	struct watch_stream *stream = xmalloc(sizeof(*stream));

	*stream = (struct watch_stream){ task, keepalive_ms };
	call_of(request)->state = stream;
	call_of(request)->free_state = free_stream;
	return reply_stream(request, CONNECT_STREAM_TYPE, -1, read_frames);
}

bool route_filesystem(struct request *request, struct err *err)
{
	const struct method *method = methods;
	struct connect_timers timers;

	while (!streq(method->name, request->tail))
		if (++method == methods + ARRAY_SIZE(methods))
			return refuse_feature(request, request->path, err);
	if (request->body_too_large)
		return err_set(err, ERR_INVALID, "the request is too large");

	AUTO(file_task_free) struct file_task *task = start_task(request, method, &timers, err);

	if (task && method->call == ENVD_WATCH)
		return reply_events(request, take_ptr(&task), timers.keepalive_ms);
	return task &&
	       file_task_reply(task, request, method->answer, method->before, method->after, err);
}
