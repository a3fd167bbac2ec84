#include "serve/gateway/records.h"

#include <sodium.h>
#include <stdio.h>

#include "image/store.h"
#include "serve/gateway/gateway.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"

#define RECORD_FORMAT 1
#define RECORD_MAX_BYTES (4 * MIB)
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789"
#define FINISHED ".json"
#define UNFINISHED ".unfinished"

#define AT(member) offsetof(struct sandbox_record, member)

static const struct record_field {
	const char *key;
	size_t offset;
	enum field_kind kind;
} fields[] = {
	{ "id", AT(id), FIELD_TEXT },
	{ "key", AT(key), FIELD_TEXT },
	{ "templateId", AT(template_id), FIELD_TEXT },
	{ "alias", AT(alias), FIELD_TEXT },
	{ "user", AT(user), FIELD_TEXT },
	{ "workdir", AT(workdir), FIELD_TEXT },
	{ "env", AT(env), FIELD_LIST },
	{ "metadata", AT(metadata), FIELD_OBJECT },
	{ "network", AT(network), FIELD_OBJECT },
	{ "place", AT(place), FIELD_OBJECT },
	{ "cpus", AT(cpus), FIELD_NUMBER },
	{ "memoryMiB", AT(memory_mib), FIELD_NUMBER },
	{ "diskMiB", AT(disk_mib), FIELD_NUMBER },
	{ "startedAtMs", AT(started_at), FIELD_NUMBER },
	{ "endAtMs", AT(end_at), FIELD_NUMBER },
	{ "pausedAtMs", AT(paused_at), FIELD_NUMBER },
	{ "retentionMs", AT(retention_ms), FIELD_NUMBER },
	{ "unsettled", AT(unsettled), FIELD_SWITCH },
	{ "noInternet", AT(no_internet), FIELD_SWITCH },
	{ "privatePorts", AT(private_ports), FIELD_SWITCH },
	{ "autoPause", AT(auto_pause), FIELD_SWITCH },
	{ "autoPauseDropsMemory", AT(auto_pause_drops_memory), FIELD_SWITCH },
	{ "autoResume", AT(auto_resume), FIELD_SWITCH },
	{ 0 },
};

cJSON *record_to_json(const struct sandbox_record *record)
{
	cJSON *object = cJSON_CreateObject();

	json_add_int(object, "version", RECORD_FORMAT);
	for (const struct record_field *field = fields; field->key; field++) {
		const void *member = (const char *)record + field->offset;

		if (field->kind == FIELD_TEXT)
			json_add_string(object, field->key, *(char *const *)member);
		else if (field->kind == FIELD_LIST)
			json_add_strings(object, field->key, strlist_vector(member));
		else if (field->kind == FIELD_NUMBER)
			json_add_int(object, field->key, *(const int64_t *)member);
		else if (field->kind == FIELD_SWITCH)
			json_add_bool(object, field->key, *(const bool *)member);
		else if (*(cJSON *const *)member)
			json_add(object, field->key,
				 cJSON_Duplicate(*(cJSON *const *)member, true));
	}
	return object;
}

bool record_from_json(struct sandbox_record *record, const cJSON *object)
{
	bool whole = true;

	for (const struct record_field *field = fields; field->key; field++) {
		void *member = (char *)record + field->offset;
		const cJSON *value = json_get(object, field->key);

		if (field->kind == FIELD_TEXT)
			*(char **)member = json_dup_string(value);
		else if (field->kind == FIELD_LIST)
			whole &= json_strings(value, member);
		else if (field->kind == FIELD_NUMBER)
			whole &= json_int(value, 0, JSON_MAX_INT, member);
		else if (field->kind == FIELD_SWITCH)
			*(bool *)member = cJSON_IsTrue(value);
		else
			*(cJSON **)member = cJSON_Duplicate(value, true);
	}
	return whole && record->id && record->key && record->template_id;
}

void record_release(struct sandbox_record *record)
{
	for (const struct record_field *field = fields; field->key; field++) {
		void *member = (char *)record + field->offset;

		if (field->kind == FIELD_TEXT)
			free(*(char **)member);
		else if (field->kind == FIELD_LIST)
			strlist_release(member);
		else if (field->kind == FIELD_OBJECT)
			cJSON_Delete(*(cJSON **)member);
	}
	*record = (struct sandbox_record){ 0 };
}

struct sandbox_record record_copy(const struct sandbox_record *record)
{
	AUTO(cJSON_Delete) cJSON *object = record_to_json(record);
	struct sandbox_record copy = { 0 };

	record_from_json(&copy, object);
	return copy;
}

char *record_new_id(void)
{
	char *id = xcalloc(1, RECORD_ID_LENGTH + 1);

	id[0] = 'i';
	for (size_t i = 1; i < RECORD_ID_LENGTH; i++)
		id[i] = ID_CHARACTERS[randombytes_uniform(strlen(ID_CHARACTERS))];
	return id;
}

bool record_id_is_valid(const char *id)
{
	return id && strlen(id) == RECORD_ID_LENGTH && !id[strspn(id, ID_CHARACTERS)];
}

static char *path_of(const char *id, const char *ending)
{
	return gateway_path("sandboxes/%s%s", id, ending);
}

bool record_read(struct sandbox_record *record, const char *id, struct err *err)
{
	AUTO(free) char *path = record_id_is_valid(id) ? path_of(id, FINISHED) : NULL;
	AUTO(cJSON_Delete) cJSON *object =
		path ? json_read_file(path, RECORD_MAX_BYTES, err) : NULL;

	if (!path || (!object && err->kind == ERR_NOT_FOUND))
		return err_set(err, ERR_NO_SUCH_SANDBOX, "the sandbox '%.64s' was not found", id);
	if (!object || !store_check_version(object, path, RECORD_FORMAT, err))
		return err_classify(err, ERR_FAILED);
	if (record_from_json(record, object) && streq(record->id, id))
		return true;
	record_release(record);
	return err_set(err, ERR_FAILED, "%s is damaged", path);
}

static bool write_as(const struct sandbox_record *record, const char *ending, struct err *err)
{
	AUTO(free) char *path = path_of(record->id, ending);
	AUTO(cJSON_Delete) cJSON *object = record_to_json(record);
	AUTO(buf_release) struct buf text = { 0 };

	json_print_indented(&text, object);
	if (text.len <= RECORD_MAX_BYTES)
		return write_file_atomic(path, text.data, text.len, 0600, err);
	err_set(err, ERR_INVALID, "a sandbox's variables and metadata take %s at most",
		format_size(RECORD_MAX_BYTES).text);
	return err_hint(err, "put large data in a file");
}

bool record_write(const struct sandbox_record *record, struct err *err)
{
	return write_as(record, FINISHED, err);
}

bool record_write_unfinished(const struct sandbox_record *record, struct err *err)
{
	AUTO(free) char *dir = gateway_path("sandboxes");

	return make_dirs(dir, err) && write_as(record, UNFINISHED, err);
}

static bool change_ending(const char *id, const char *from, const char *to, struct err *err)
{
	AUTO(free) char *old = path_of(id, from);
	AUTO(free) char *new = path_of(id, to);
	AUTO(free) char *dir = path_parent(new);

	return (rename(old, new) == 0 || err_sys(err, errno, "cannot rename %s", old)) &&
	       sync_path(dir, err);
}

bool record_finish(const char *id, struct err *err)
{
	return change_ending(id, UNFINISHED, FINISHED, err);
}

bool record_withdraw(const char *id, struct err *err)
{
	return change_ending(id, FINISHED, UNFINISHED, err);
}

void record_forget(const char *id)
{
	AUTO(free) char *path = path_of(id, UNFINISHED);

	unlink(path);
}

static bool list_ending(const char *ending, struct strlist *ids, struct err *err)
{
	AUTO(free) char *dir = gateway_path("sandboxes");
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!list_dir(dir, &names, err))
		return false;
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *id = xstrndup(names.items[i], strcspn(names.items[i], "."));

		if (record_id_is_valid(id) && streq(names.items[i] + RECORD_ID_LENGTH, ending))
			strlist_add(ids, id);
	}
	return true;
}

bool record_list(struct strlist *ids, struct err *err)
{
	return list_ending(FINISHED, ids, err);
}

bool record_list_unfinished(struct strlist *ids, struct err *err)
{
	return list_ending(UNFINISHED, ids, err);
}

int64_t unix_ms(void)
{
	return clock_ns(CLOCK_REALTIME) / NS_PER_MS;
}
