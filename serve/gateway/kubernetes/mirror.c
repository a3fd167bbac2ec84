#include "serve/gateway/kubernetes/mirror.h"

#include "util/text.h"
#include "util/thread.h"

struct entry {
	char *name, *summary;
	size_t len;
	uint64_t version;
	int64_t due;
	bool is_gone, is_listed;
};

struct mirror {
	struct monitor monitor;
	summarize_fn *summarize;
	struct entry *entries; /* by name */
	size_t count;
	_Atomic uint64_t bytes; /* of the summaries */
	uint64_t position; /* every change up to this one has been seen */
};

struct mirror *mirror_new(summarize_fn *summarize)
{
	struct mirror *mirror = xcalloc(1, sizeof(*mirror));

	monitor_init(&mirror->monitor);
	mirror->summarize = summarize;
	return mirror;
}

static void drop(struct mirror *mirror, struct entry *entry)
{
	mirror->bytes -= entry->len;
	free(entry->name);
	free(entry->summary);
	memmove(entry, entry + 1,
		(size_t)(mirror->entries + --mirror->count - entry) * sizeof(*entry));
}

void mirror_free(struct mirror *mirror)
{
	while (mirror->count)
		drop(mirror, &mirror->entries[mirror->count - 1]);
	monitor_destroy(&mirror->monitor);
	free(mirror->entries);
	free(mirror);
}

static const char *name_of(const cJSON *object)
{
	return text_of(json_get(object, "metadata"), "name");
}

uint64_t object_version(const cJSON *object)
{
	uint64_t version;

	return parse_uint(text_of(json_get(object, "metadata"), "resourceVersion"), 1, INT64_MAX,
			  &version)
		       ? version
		       : 0;
}

static size_t place_of(const struct mirror *mirror, const char *name)
{
	size_t low = 0;

	for (size_t high = mirror->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(mirror->entries[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct entry *find(const struct mirror *mirror, const char *name)
{
	size_t at = place_of(mirror, name);

	return at < mirror->count && streq(mirror->entries[at].name, name) ? &mirror->entries[at]
									   : NULL;
}

static struct entry *find_or_add(struct mirror *mirror, const char *name)
{
	struct entry *entry = find(mirror, name);
	size_t at = place_of(mirror, name);

	if (entry)
		return entry;
	mirror->entries = xreallocarray(mirror->entries, (mirror->count | 255) + 1, sizeof(*entry));
	entry = &mirror->entries[at];
	memmove(entry + 1, entry, (mirror->count++ - at) * sizeof(*entry));
	*entry = (struct entry){ xstrdup(name) };
	return entry;
}

static void put(struct mirror *mirror, const cJSON *object, bool is_listed)
{
	uint64_t version = object_version(object);
	struct entry *entry = version ? find_or_add(mirror, name_of(object)) : NULL;
	AUTO(buf_release) struct buf summary = { 0 };

	if (entry)
		entry->is_listed |= is_listed;
	if (!entry || version <= entry->version)
		return;
	mirror->summarize(object, &summary);
	mirror->bytes += (uint64_t)summary.len - entry->len;
	free(entry->summary);
	*entry = (struct entry){ entry->name, xmalloc(summary.len + 1), summary.len, version,
				 .is_listed = entry->is_listed };
	memcpy(entry->summary, buf_str(&summary), summary.len + 1);
	monitor_notify(&mirror->monitor);
}

void mirror_note(struct mirror *mirror, const cJSON *object)
{
	monitor_enter(&mirror->monitor);
	if (object_version(object) > mirror->position)
		put(mirror, object, false);
	monitor_leave(&mirror->monitor);
}

void mirror_forget(struct mirror *mirror, const char *name, uint64_t version)
{
	monitor_enter(&mirror->monitor);

	struct entry *entry = find(mirror, name);

	if (entry && entry->version <= version) {
		entry->version = version;
		entry->is_gone = true;
	}
	monitor_leave(&mirror->monitor);
}

void mirror_take_page(struct mirror *mirror, const cJSON *page, bool is_first, bool is_last)
{
	const cJSON *object;

	monitor_enter(&mirror->monitor);
	for (size_t i = 0; is_first && i < mirror->count; i++)
		mirror->entries[i].is_listed = false;
	cJSON_ArrayForEach(object, json_get(page, "items"))
		put(mirror, object, true);

	/* Until now a reply had to count, since its object might have been on a later page. */
	if (is_last)
		mirror->position = object_version(page);
	for (size_t i = mirror->count; is_last && i--;)
		if (!mirror->entries[i].is_listed && mirror->entries[i].version <= mirror->position)
			drop(mirror, &mirror->entries[i]);
	monitor_notify(&mirror->monitor);
	monitor_leave(&mirror->monitor);
}

static bool take_event(struct mirror *mirror, const cJSON *event)
{
	const char *type = text_of(event, "type");
	const cJSON *object = json_get(event, "object");
	uint64_t version = object_version(object);

	if (!version || !word_is_listed(type, "ADDED MODIFIED DELETED BOOKMARK"))
		return false;
	monitor_enter(&mirror->monitor);

	struct entry *entry = find(mirror, name_of(object));

	if (streq(type, "ADDED") || streq(type, "MODIFIED"))
		put(mirror, object, false);
	else if (streq(type, "DELETED") && entry && entry->version <= version)
		drop(mirror, entry);
	mirror->position = version;
	monitor_notify(&mirror->monitor);
	monitor_leave(&mirror->monitor);
	return true;
}

bool mirror_take_events(struct mirror *mirror, struct buf *in)
{
	for (const char *end; (end = memchr(buf_str(in), '\n', in->len));) {
		size_t len = (size_t)(end - in->data);
		AUTO(cJSON_Delete) cJSON *event = json_parse(in->data, len, &(struct err){ 0 });

		buf_consume(in, len + 1);
		if (!take_event(mirror, event))
			return false;
	}
	return in->len <= WATCH_EVENT_MAX;
}

uint64_t mirror_position(struct mirror *mirror)
{
	monitor_enter(&mirror->monitor);

	uint64_t position = mirror->position;

	monitor_leave(&mirror->monitor);
	return position;
}

uint64_t mirror_bytes(const struct mirror *mirror)
{
	return mirror->bytes;
}

static uint64_t version_of(const struct entry *entry)
{
	return entry && !entry->is_gone ? entry->version : 0;
}

uint64_t mirror_get(struct mirror *mirror, const char *name, struct buf *summary)
{
	monitor_enter(&mirror->monitor);

	const struct entry *entry = find(mirror, name);
	uint64_t version = version_of(entry);

	if (version && summary)
		buf_add(summary, entry->summary, entry->len);
	monitor_leave(&mirror->monitor);
	return version;
}

void mirror_visit(struct mirror *mirror, const char *prefix,
		  void (*visit)(const char *name, void *summary, void *context), void *context)
{
	monitor_enter(&mirror->monitor);
	for (size_t i = place_of(mirror, prefix);
	     i < mirror->count && skip_prefix(mirror->entries[i].name, prefix); i++)
		if (!mirror->entries[i].is_gone)
			visit(mirror->entries[i].name, mirror->entries[i].summary, context);
	monitor_leave(&mirror->monitor);
}

bool mirror_await(struct mirror *mirror, const char *name, uint64_t version, int64_t deadline)
{
	bool in_time = true;

	monitor_enter(&mirror->monitor);
	while (in_time && version_of(find(mirror, name)) == version)
		in_time = monitor_wait(&mirror->monitor, deadline);
	monitor_leave(&mirror->monitor);
	return in_time;
}

void mirror_take_due(struct mirror *mirror, int64_t now, struct strlist *names)
{
	monitor_enter(&mirror->monitor);
	for (size_t i = 0; i < mirror->count; i++) {
		struct entry *entry = &mirror->entries[i];

		if (entry->due <= now && !entry->is_gone) {
			entry->due = INT64_MAX;
			strlist_add(names, entry->name);
		}
	}
	monitor_leave(&mirror->monitor);
}

void mirror_remind(struct mirror *mirror, const char *name, int64_t at)
{
	monitor_enter(&mirror->monitor);

	struct entry *entry = find(mirror, name);

	if (entry)
		entry->due = MIN(entry->due, at);
	monitor_leave(&mirror->monitor);
}
