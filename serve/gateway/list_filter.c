#include "serve/gateway/list_filter.h"

#include <microhttpd.h>
#include <time.h>

#include "util/lazy.h"
#include "util/text.h"

/* The SDKs encode each key and value, then the pairs as a form, and then that as the query. */
static void add_decoded(struct strlist *list, const char *text, size_t len)
{
	char *piece = xstrndup(text, len);

	for (char *plus = piece; (plus = strchr(plus, '+'));)
		*plus = ' ';
	MHD_http_unescape(piece);
	MHD_http_unescape(piece);
	strlist_add_owned(list, piece);
}

static bool read_metadata(struct list_filter *filter, const char *text, struct err *err)
{
	for (; *text; text += *text == '&') {
		size_t len = strcspn(text, "&"), key_len = strcspn(text, "=&");

		if (key_len == len)
			return err_set(err, ERR_INVALID, "metadata must be KEY=VALUE pairs with &");
		add_decoded(&filter->metadata, text, key_len);
		add_decoded(&filter->metadata, text + key_len + 1, len - key_len - 1);
		text += len;
	}
	return true;
}

static bool read_states(struct list_filter *filter, const char *text, struct err *err)
{
	AUTO(free) char *copy = xstrdup(text);
	char *cursor;

	for (char *word = strtok_r(copy, ",", &cursor); word; word = strtok_r(NULL, ",", &cursor))
		if (streq(word, "running"))
			filter->running = true;
		else if (streq(word, "paused"))
			filter->paused = true;
		else
			return err_set(err, ERR_INVALID, "state must be running or paused");
	return true;
}

static bool read_time(const char *text, int64_t *ms, struct err *err)
{
	struct tm date = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
	int64_t fraction = 0;

	if (rest && *rest == '.')
		for (int64_t scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10)
			fraction += (*rest - '0') * scale;

	const char *end =
		!rest || (*rest != '+' && *rest != '-') ? rest : strptime(rest + 1, "%H:%M", &zone);

	if (!end || !streq(end, end == rest ? "Z" : ""))
		return err_set(err, ERR_INVALID,
			       "startedAfter must be a time such as 2026-01-02T03:04:05Z");

	int64_t offset = (int64_t)zone.tm_hour * 3600 + (int64_t)zone.tm_min * 60;

	*ms = ((int64_t)timegm(&date) + (*rest == '-' ? offset : -offset)) * 1000 + fraction;
	return true;
}

static bool read_parameter(struct list_filter *filter, const char *item, struct err *err)
{
	const char *value;

	if ((value = skip_prefix(item, "metadata=")))
		return read_metadata(filter, value, err);
	if ((value = skip_prefix(item, "state=")))
		return read_states(filter, value, err);
	if ((value = skip_prefix(item, "startedAfter=")))
		return read_time(value, &filter->started_after, err);
	if ((value = skip_prefix(item, "limit=")))
		return parse_uint(value, 1, LIST_PAGE_MAX, &filter->limit) ||
		       err_set(err, ERR_INVALID, "limit must be from 1 to %d", LIST_PAGE_MAX);
	if ((value = skip_prefix(item, "order=")))
		return (filter->oldest_first = streq(value, "asc")) || streq(value, "desc") ||
		       err_set(err, ERR_INVALID, "order must be asc or desc");
	if ((value = skip_prefix(item, "template=")))
		filter->template = value;
	else if ((value = skip_prefix(item, "nextToken=")))
		filter->after = value;
	return value || err_set(err, ERR_INVALID, "a list cannot be filtered by '%.*s'",
				(int)MIN(strcspn(item, "="), 64), item);
}

bool list_filter_read(struct list_filter *filter, const struct strlist *query, struct err *err)
{
	if (!lazy_load(LAZY_MICROHTTPD, err))
		return false;
	filter->limit = LIST_PAGE_MAX;
	for (size_t i = 0; i < query->count; i++)
		if (!read_parameter(filter, query->items[i], err))
			return false;
	if (!filter->running && !filter->paused)
		filter->running = filter->paused = true;
	return true;
}

void list_filter_release(struct list_filter *filter)
{
	strlist_release(&filter->metadata);
}

bool list_filter_admits(const struct list_filter *filter, const struct sandbox_record *record,
			bool runs)
{
	for (size_t i = 0; i < filter->metadata.count; i += 2) {
		const char *value =
			json_string(json_get(record->metadata, filter->metadata.items[i]));

		if (!value || !streq(value, filter->metadata.items[i + 1]))
			return false;
	}

	AUTO(free) char *place = list_place(filter, record);

	return (runs ? filter->running : filter->paused) &&
	       record->started_at >= filter->started_after &&
	       (!filter->after || strcmp(place, filter->after) > 0) &&
	       (!filter->template || streq(filter->template, record->template_id) ||
		(record->alias && streq(filter->template, record->alias)));
}

char *list_place(const struct list_filter *filter, const struct sandbox_record *record)
{
	int64_t rank =
		filter->oldest_first ? record->started_at : JSON_MAX_INT - record->started_at;

	return xasprintf("%016lld%s", (long long)rank, record->id);
}
