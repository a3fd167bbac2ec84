/* A sandbox's events and its guest's console, as E2B's logs. */
#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/log_line.h"
#include "serve/gateway/routes.h"
#include "util/text.h"

#define ENTRY_LIMIT 1000

static const char *const levels[] = { "debug", "info", "warn", "error", NULL };

struct wish {
	int64_t cursor, limit; /* the cursor is -1 if there is none */
	size_t level, is_backward;
	const char *search;
};

static bool query_choice(const struct request *request, const char *name,
			 const char *const *choices, size_t *index, struct err *err)
{
	const char *given = strlist_get_env(&request->query, name);

	for (*index = 0; given && choices[*index] && !streq(choices[*index], given);)
		++*index;
	return choices[*index] || err_set(err, ERR_INVALID, "%s cannot be '%.32s'", name, given);
}

static bool is_wished(const struct log_line *line, const struct wish *wish)
{
	return line->level >= wish->level &&
	       (!wish->search || strstr(line->message, wish->search)) &&
	       (wish->cursor < 0 || (wish->is_backward ? line->unix_ms <= wish->cursor
						       : line->unix_ms >= wish->cursor));
}

static cJSON *describe_line(const struct log_line *line)
{
	cJSON *entry = cJSON_CreateObject();

	json_add_time(entry, "timestamp", line->unix_ms);
	json_add_string(entry, "level", levels[line->level]);
	json_add_string(entry, "message", line->message);
	json_add_string(json_add_object(entry, "fields"), "source", line->source);
	return entry;
}

/* Ends the first or the last line of the text with a NUL, and takes it out of the range. */
static const char *take_line(char **from, char **to, bool last)
{
	char *line = *from;

	if (!last) {
		*from = (char *)memchr(line, '\n', (size_t)(*to - line)) + 1;
		(*from)[-1] = '\0';
		return line;
	}
	for (*--*to = '\0'; *to > line && (*to)[-1] != '\n';)
		--*to;
	return *to;
}

static cJSON *read_entries(struct request *request, struct wish *wish, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	struct log_line line;

	if (!query_int(request, "limit", 0, ENTRY_LIMIT, &wish->limit, err) ||
	    !call_find_sandbox(request, request->segments.items[0], err) ||
	    !gateway.backend->read_log(call_of(request)->client, &text, err))
		return NULL;
	buf_add_byte(&text, '\n');

	cJSON *entries = cJSON_CreateArray();

	for (char *from = text.data, *to = from + text.len; from < to && wish->limit;) {
		if (log_line_parse(take_line(&from, &to, wish->is_backward), &line) &&
		    is_wished(&line, wish)) {
			json_add(entries, NULL, describe_line(&line));
			wish->limit--;
		}
	}
	return entries;
}

bool gateway_logs(struct request *request, struct err *err)
{
	struct wish wish = { -1, ENTRY_LIMIT,
			     .search = strlist_get_env(&request->query, "search") };

	if (!query_int(request, "cursor", 0, JSON_MAX_INT, &wish.cursor, err) ||
	    !query_choice(request, "level", levels, &wish.level, err) ||
	    !query_choice(request, "direction", STRINGS("forward", "backward"), &wish.is_backward,
			  err))
		return false;

	cJSON *entries = read_entries(request, &wish, err);

	if (!entries)
		return false;

	cJSON *reply = cJSON_CreateObject();

	json_add(reply, "logs", entries);
	return reply_status(request, 200, reply);
}

bool gateway_older_logs(struct request *request, struct err *err)
{
	struct wish wish = { -1, ENTRY_LIMIT };
	cJSON *entries = query_int(request, "start", 0, JSON_MAX_INT, &wish.cursor, err)
				 ? read_entries(request, &wish, err)
				 : NULL;
	const cJSON *entry;

	if (!entries)
		return false;

	cJSON *reply = cJSON_CreateObject();
	cJSON *lines = json_add_array(reply, "logs");

	cJSON_ArrayForEach(entry, entries) {
		cJSON *line = json_add_object(lines, NULL);

		pick_fields(line, entry, STRINGS("timestamp"));
		json_add_string(line, "line", json_string(json_get(entry, "message")));
	}
	json_add(reply, "logEntries", entries);
	return reply_status(request, 200, reply);
}
