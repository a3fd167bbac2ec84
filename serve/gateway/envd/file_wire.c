#include "serve/gateway/envd/file_wire.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "mux/record.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"

/* The years 1000 and 9999: a time outside them is no RFC 3339 to one client or another. */
#define EARLIEST INT64_C(-30610224000)
#define LATEST INT64_C(253402300799)

/* Finding a repeated key takes a pass over the others. ext4 has room for about 200. */
#define MAX_METADATA_KEYS 1024

void file_order_encode(struct buf *out, const struct file_order *order)
{
	size_t start = record_begin(out, (uint8_t)order->type);

	record_add_string(out, ENVD_TAG_USER, order->user);
	record_add_string(out, ENVD_TAG_WORKDIR, order->workdir);
	record_add_string(out, ENVD_TAG_PATH, order->path);
	record_add_string(out, ENVD_TAG_DESTINATION, order->destination);
	record_add_string(out, ENVD_TAG_ID, order->watcher);
	if (order->depth)
		record_add_number(out, ENVD_TAG_DEPTH, order->depth);
	if (order->flags)
		record_add_number(out, ENVD_TAG_FLAGS, order->flags);
	for (const char *const *pair = order->metadata; pair && *pair; pair++) {
		record_add_string(out, ENVD_TAG_METADATA, *pair);
		out->data[out->len - strlen(strchr(*pair, '='))] = '\0';
	}
	if (order->data)
		record_add(out, ENVD_TAG_BYTES, order->data, order->len);
	record_end(out, start);
}

static void add_text(cJSON *object, const char *key, const struct record *record, enum envd_tag tag)
{
	AUTO(free) char *text = record_string(record, tag);

	if (text)
		json_add_string(object, key, text);
}

/* A key that is not UTF-8 is left out, since two of them could look alike. */
static void add_metadata(cJSON *entry, const struct record *record)
{
	cJSON *metadata = NULL;
	struct field field;
	size_t count = 0;

	for (size_t cursor = 0; record_next(record, &cursor, &field);) {
		size_t len = field.tag == ENVD_TAG_METADATA ? strnlen(field.data, field.size)
							    : field.size;

		if (len == field.size || ++count > MAX_METADATA_KEYS ||
		    !utf8_valid(field.data, len) || json_get(metadata, field.data))
			continue;
		if (!metadata)
			metadata = json_add_object(entry, "metadata");
		json_add_bytes(metadata, field.data, field.data + len + 1, field.size - len - 1);
	}
}

/* As Go prints a mode. */
static void add_permissions(cJSON *entry, mode_t mode)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_printf(&text, "%s%s%s%s%s%s%s%s%s", S_ISDIR(mode) ? "d" : "", S_ISLNK(mode) ? "L" : "",
		   S_ISBLK(mode) || S_ISCHR(mode) ? "D" : "", S_ISFIFO(mode) ? "p" : "",
		   S_ISSOCK(mode) ? "S" : "", mode & S_ISUID ? "u" : "", mode & S_ISGID ? "g" : "",
		   S_ISCHR(mode) ? "c" : "", mode & S_ISVTX ? "t" : "");
	if (!text.len)
		buf_add_byte(&text, '-');
	for (int bit = 0; bit < 9; bit++)
		buf_add_byte(&text, mode & (0400 >> bit) ? "rwx"[bit % 3] : '-');
	json_add_string(entry, "permissions", text.data);
}

static void add_time(cJSON *entry, const struct record *record)
{
	int64_t seconds = (int64_t)record_number(record, ENVD_TAG_SECONDS);
	struct short_text whole = format_time(MAX(EARLIEST, MIN(seconds, LATEST)));
	AUTO(free) char *text = xasprintf("%.19s.%09" PRIu64 "Z", whole.text,
					  record_number(record, ENVD_TAG_NANOSECONDS) % NS_PER_S);

	json_add_string(entry, "modifiedTime", text);
}

/* What an entry and a written file have in common. NULL if the record has no path. */
static cJSON *new_file(const struct record *record)
{
	AUTO(free) char *path = record_string(record, ENVD_TAG_PATH);
	cJSON *file = path ? cJSON_CreateObject() : NULL;

	if (!file)
		return NULL;
	json_add_string(file, "name", streq(path, "/") ? path : path_name(path));
	json_add_string(file, "path", path);
	add_metadata(file, record);
	return file;
}

/* A link has its target's type and mode. A device, FIFO or socket has no type, as with envd. */
static cJSON *new_entry(const struct record *record)
{
	cJSON *entry = new_file(record);
	mode_t own = (mode_t)record_number(record, ENVD_TAG_MODE);
	mode_t shown = S_ISLNK(own) ? (mode_t)record_number(record, ENVD_TAG_TARGET_MODE) : own;
	AUTO(free) char *size =
		xasprintf("%" PRIu64, record_number(record, ENVD_TAG_SIZE) & INT64_MAX);

	if (!entry)
		return NULL;
	if (S_ISREG(shown) || S_ISDIR(shown))
		json_add_string(entry, "type",
				S_ISDIR(shown) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE");
	else if (S_ISLNK(own))
		json_add_string(entry, "type", "FILE_TYPE_SYMLINK");
	if (S_ISLNK(own))
		json_add_bool(entry, "isSymlink", true);
	add_text(entry, "symlinkTarget", record, ENVD_TAG_TARGET);
	json_add_string(entry, "size", size);
	json_add_int(entry, "mode", shown & 0777);
	add_permissions(entry, own);
	add_text(entry, "owner", record, ENVD_TAG_USER);
	add_text(entry, "group", record, ENVD_TAG_GROUP);
	add_time(entry, record);
	return entry;
}

static cJSON *new_event(const struct record *record)
{
	static const char *const types[] = {
		[ENVD_CREATED] = "EVENT_TYPE_CREATE",
		[ENVD_CHANGED] = "EVENT_TYPE_WRITE",
		[ENVD_REMOVED] = "EVENT_TYPE_REMOVE",
		[ENVD_RENAMED] = "EVENT_TYPE_RENAME",
		[ENVD_ATTRIBUTES_CHANGED] = "EVENT_TYPE_CHMOD",
	};
	uint64_t change = record_number(record, ENVD_TAG_CHANGE);

	if (change >= ARRAY_SIZE(types) || !types[change])
		return NULL;

	cJSON *event = cJSON_CreateObject(), *entry = new_entry(record);

	add_text(event, "name", record, ENVD_TAG_NAME);
	json_add_string(event, "type", types[change]);
	if (entry)
		json_add(event, "entry", entry);
	return event;
}

static void read_failure(const struct record *record, struct err *err)
{
	static const enum err_kind kinds[] = {
		[ENVD_BROKEN] = ERR_FAILED,          [ENVD_INVALID] = ERR_INVALID,
		[ENVD_MISSING] = ERR_NOT_FOUND,      [ENVD_EXISTS] = ERR_NAME_TAKEN,
		[ENVD_NO_SUCH_USER] = ERR_FORBIDDEN, [ENVD_NO_SPACE] = ERR_DISK_FULL,
		[ENVD_TOO_MANY] = ERR_BUSY,          [ENVD_GUEST_LOST] = ERR_GUEST_LOST,
	};
	uint64_t failure = record_number(record, ENVD_TAG_FAILURE);
	AUTO(free) char *message = record_string(record, ENVD_TAG_MESSAGE);
	AUTO(buf_release) struct buf line = { 0 };

	text_add_one_line(&line, message ? message : "the guest gave no reason for its failure");
	err_set(err, failure < ARRAY_SIZE(kinds) ? kinds[failure] : ERR_FAILED, "%s",
		buf_str(&line));
}

static bool read_answer(struct file_answer *answer, const struct record *record)
{
	struct field field;

	switch (record->type) {
	case ENVD_DATA:
		if (!record_find(record, ENVD_TAG_BYTES, &field))
			return false;
		answer->data = field.data;
		answer->len = field.size;
		return true;
	case ENVD_STARTED:
		answer->file_size =
			record_find(record, ENVD_TAG_SIZE, &field)
				? (int64_t)(record_number(record, ENVD_TAG_SIZE) & INT64_MAX)
				: -1;
		return true;
	case ENVD_ENTRY:
		return (answer->value = new_entry(record));
	case ENVD_WRITTEN:
		answer->value = new_file(record);
		return answer->value && json_add_string(answer->value, "type", "file");
	case ENVD_EVENT:
		return (answer->value = new_event(record));
	case ENVD_WATCHER:
		answer->value = cJSON_CreateObject();
		add_text(answer->value, "watcherId", record, ENVD_TAG_ID);
		return true;
	default:
		return record->type == ENVD_DONE;
	}
}

enum parse file_answer_decode(struct file_answer *answer, const char *input, size_t len,
			      struct err *err)
{
	struct record record;
	enum parse parsed = record_parse(input, len, ENVD_MAX_RECORD, &record);

	file_answer_release(answer);
	if (parsed == PARSE_MORE)
		return parsed;
	if (parsed == PARSE_OK && read_answer(answer, &record)) {
		answer->type = record.type;
		answer->size = RECORD_HEADER_SIZE + record.size;
		return parsed;
	}
	if (parsed == PARSE_OK && record.type == ENVD_FAILED)
		read_failure(&record, err);
	else
		file_answer_refuse(err);
	return PARSE_BAD;
}

void file_answer_release(struct file_answer *answer)
{
	cJSON_Delete(answer->value);
	*answer = (struct file_answer){ 0 };
}

bool file_answer_refuse(struct err *err)
{
	return err_set(err, ERR_FAILED, "the guest's agent broke the protocol");
}
