#include "serve/gateway/templates/stored.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "image/store.h"
#include "serve/gateway/capacity.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/records.h"
#include "util/files.h"
#include "util/text.h"

#define RECORD "template.json"
#define DOCUMENTS "templates."
#define RECORD_FORMAT 1
#define USES "uses"
#define ID_LENGTH 20
#define BUILD_ID_LENGTH 36
#define UPLOADING_MS (2 * 3600 * INT64_C(1000)) /* how long a build may wait for its steps */

static bool is_id(const char *text, size_t len)
{
	return text && strlen(text) == len && !text[strspn(text, "0123456789abcdef-")];
}

static struct short_text random_digits(void)
{
	char random[16];

	randombytes_buf(random, sizeof(random));
	return short_digest(random, sizeof(random));
}

/* So a name needs no index. */
static struct short_text id_for(const char *folder, const char *name)
{
	AUTO(free) char *both = xasprintf("%s/%s", path_name(folder), name ? name : "");
	struct short_text id = name ? short_digest(both, strlen(both)) : random_digits();

	id.text[ID_LENGTH] = '\0';
	return id;
}

static char *new_uuid(void)
{
	const struct short_text digits = random_digits();
	const char *at = digits.text;

	return xasprintf("%.8s-%.4s-4%.3s-8%.3s-%.12s", at, at + 8, at + 12, at + 15, at + 18);
}

char *stored_folder(const char *key)
{
	return gateway_path("templates/%s", short_digest(key, strlen(key)).text);
}

int stored_lock(const char *folder, struct err *err)
{
	AUTO(free) char *path = path_join(folder, "lock");

	return make_dirs(folder, err) ? lock_file(path, LOCK_EX, err) : -1;
}

static bool read_fields(struct stored *stored)
{
	const cJSON *item;

	stored->id = text_at(stored->record, "id");
	stored->name = text_at(stored->record, "name");
	stored->builds = json_get(stored->record, "builds");
	stored->tags = json_get(stored->record, "tags");
	cJSON_ArrayForEach(item, stored->builds)
		if (!is_id(text_at(item, "id"), BUILD_ID_LENGTH))
			return false;
	cJSON_ArrayForEach(item, stored->tags)
		if (!text_at(item, "tag") || !stored_build(stored, text_at(item, "build")))
			return false;
	return stored->id && cJSON_IsArray(stored->builds) && cJSON_IsArray(stored->tags);
}

char *stored_document(const char *dir)
{
	AUTO(free) char *folder = path_parent(dir);

	return xasprintf(DOCUMENTS "%s.%s", path_name(folder), path_name(dir));
}

static cJSON *read_record(const char *dir, bool latest, struct err *err)
{
	if (!gateway.documents)
		return store_read_record(dir, RECORD, RECORD_FORMAT, err);

	AUTO(free) char *name = stored_document(dir);
	AUTO(cJSON_Delete) cJSON *record =
		latest ? gateway.documents->read(name, err) : gateway.documents->peek(name);

	if (!record && !latest)
		err_set(err, ERR_NOT_FOUND, "there is no such template");
	return record && store_check_version(record, name, RECORD_FORMAT, err) ? take_ptr(&record)
									       : NULL;
}

static bool open_record(struct stored *stored, const char *folder, const char *name, bool latest,
			struct err *err)
{
	struct err failure = { .kind = ERR_NOT_FOUND };

	stored->dir = path_join(folder, name);
	stored->record = is_id(name, ID_LENGTH) ? read_record(stored->dir, latest, &failure) : NULL;
	if (!stored->record && failure.kind != ERR_NOT_FOUND) {
		*err = failure;
		return false;
	}
	if (!stored->record) {
		free(stored->dir);
		stored->dir = path_join(folder, id_for(folder, name).text);
		stored->record = read_record(stored->dir, latest, err);
	}
	if (stored->record)
		return read_fields(stored) ||
		       err_set(err, ERR_FAILED, "the record of the template '%s' is damaged", name);
	return err->kind == ERR_NOT_FOUND &&
	       err_set(err, ERR_NOT_FOUND, "the template '%s' does not exist", name);
}

bool stored_open(struct stored *stored, const char *folder, const char *name, struct err *err)
{
	return open_record(stored, folder, name, true, err);
}

bool stored_peek(struct stored *stored, const char *folder, const char *name)
{
	return open_record(stored, folder, name, false, &(struct err){ 0 });
}

bool stored_list(const char *folder, struct strlist *ids, struct err *err)
{
	AUTO(free) char *prefix = xasprintf(DOCUMENTS "%s.", path_name(folder));

	if (gateway.documents)
		gateway.documents->list(prefix, ids);
	else if (!list_dir(folder, ids, err))
		return false;
	for (size_t i = ids->count; i--;)
		if (!is_id(ids->items[i], ID_LENGTH))
			strlist_remove(ids, i);
	return true;
}

void stored_release(struct stored *stored)
{
	free(stored->dir);
	cJSON_Delete(stored->record);
	*stored = (struct stored){ 0 };
}

char *stored_build_dir(const struct stored *stored, const char *build_id)
{
	return path_join(stored->dir, build_id);
}

enum build_status stored_status(const struct stored *stored, const char *build_id, cJSON **outcome)
{
	AUTO(free) char *dir = stored_build_dir(stored, build_id);

	if (!gateway.documents)
		return build_status(dir, outcome);

	const cJSON *build = stored_build(stored, build_id), *ended = json_get(build, "outcome");

	if (!ended)
		return json_get(build, "pod") ? BUILD_RUNNING : BUILD_WAITING;
	if (outcome)
		*outcome = cJSON_Duplicate(ended, true);
	return json_get(ended, "error") ? BUILD_FAILED : BUILD_READY;
}

cJSON *stored_build(const struct stored *stored, const char *build_id)
{
	cJSON *build;

	cJSON_ArrayForEach(build, stored->builds)
		if (build_id && streq(text_at(build, "id"), build_id))
			return build;
	return NULL;
}

cJSON *stored_tag(const struct stored *stored, const char *tag)
{
	cJSON *item, *last = NULL;

	cJSON_ArrayForEach(item, stored->tags)
		if (streq(text_at(item, "tag"), tag) &&
		    stored_status(stored, text_at(item, "build"), NULL) == BUILD_READY)
			last = item;
	return last;
}

bool stored_tag_counts(const struct stored *stored, const cJSON *item)
{
	return stored_tag(stored, text_at(item, "tag")) == item;
}

const cJSON *stored_resolve(const struct stored *stored, const char *tag, struct err *err)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, stored->tags)
		if ((streq(text_at(item, "tag"), tag) || streq(text_at(item, "build"), tag)) &&
		    stored_tag_counts(stored, item))
			return stored_build(stored, text_at(item, "build"));
	err_set(err, ERR_NOT_FOUND, "the tag '%s' does not exist for the template '%s'", tag,
		stored->name ? stored->name : stored->id);
	err_hint(err, "a tag counts once its build is ready");
	return NULL;
}

/* It tries once, so a use that races with another may go uncounted. */
static void count_in_document(const struct stored *stored)
{
	AUTO(free) char *name = stored_document(stored->dir);
	AUTO(cJSON_Delete) cJSON *record = gateway.documents->peek(name);
	int64_t count = number_of(json_get(record, USES), "count");

	if (!record)
		return;
	cJSON_DeleteItemFromObjectCaseSensitive(record, USES);

	cJSON *uses = json_add_object(record, USES);

	json_add_int(uses, "count", count + 1);
	json_add_int(uses, "lastAt", unix_ms());
	gateway.documents->write(name, record, &(struct err){ 0 });
}

/* The file's size is the count, so that a new sandbox waits for no lock and no disk. */
void stored_count_use(const struct stored *stored)
{
	if (gateway.documents) {
		count_in_document(stored);
		return;
	}

	AUTO(free) char *path = path_join(stored->dir, USES);
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (fd >= 0)
		write_all(fd, "", 1);
}

int64_t stored_uses(const struct stored *stored, int64_t *last_at)
{
	AUTO(free) char *path = path_join(stored->dir, USES);
	const cJSON *shared = json_get(stored->record, USES);
	struct stat st;
	bool is_used = stat(path, &st) == 0;

	*last_at = is_used ? st.st_mtime * INT64_C(1000) : number_of(shared, "lastAt");
	return is_used ? st.st_size : number_of(shared, "count");
}

bool stored_save(const struct stored *stored, struct err *err)
{
	AUTO(free) char *path = path_join(stored->dir, RECORD);
	AUTO(free) char *name = stored_document(stored->dir);

	if (gateway.documents)
		return gateway.documents->write(name, stored->record, err);
	return make_dirs(stored->dir, err) && json_write_file(path, stored->record, err);
}

static bool begin_record(struct stored *stored, const char *folder, const char *name,
			 struct err *err)
{
	AUTO(strlist_release) struct strlist ids = { 0 };
	const struct short_text id = id_for(folder, name);

	*err = (struct err){ 0 };
	stored_release(stored);
	if (!stored_list(folder, &ids, err))
		return false;
	if (ids.count >= TEMPLATES_MAX) {
		err_set(err, ERR_FORBIDDEN, "a key keeps %d templates and snapshots at most",
			TEMPLATES_MAX);
		return err_hint(err, "delete some");
	}
	stored->dir = path_join(folder, id.text);
	stored->record = cJSON_CreateObject();
	json_add_int(stored->record, "version", RECORD_FORMAT);
	json_add_string(stored->record, "id", id.text);
	json_add_string(stored->record, "name", name);
	json_add_int(stored->record, "createdAt", unix_ms());
	json_add_array(stored->record, "builds");
	json_add_array(stored->record, "tags");
	return read_fields(stored);
}

char *stored_add_build(struct stored *stored, const char *folder, const char *name,
		       const struct strlist *tags, cJSON *details, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *build = details;
	AUTO(free) char *id = new_uuid();

	if (stored_tidy_all(folder) >= TEMPLATES_MAX_BYTES) {
		err_set(err, ERR_FORBIDDEN, "a key's templates and snapshots take %s at most",
			format_size(TEMPLATES_MAX_BYTES).text);
		err_hint(err, "delete some");
		return NULL;
	}
	if (!capacity_check_disk(err))
		return NULL;
	if ((!name || !stored_open(stored, folder, name, err)) &&
	    ((name && err->kind != ERR_NOT_FOUND) || !begin_record(stored, folder, name, err)))
		return NULL;
	if (cJSON_GetArraySize(stored->builds) >= TEMPLATE_BUILDS_MAX) {
		err_set(err, ERR_BUSY,
			"the maximum number of concurrent builds of one template is reached");
		return NULL;
	}

	int64_t count = number_of(stored->record, "buildCount");

	cJSON_DeleteItemFromObjectCaseSensitive(stored->record, "buildCount");
	json_add_int(stored->record, "buildCount", count + 1);
	json_add_string(build, "id", id);
	json_add_int(build, "createdAt", unix_ms());
	json_add(stored->builds, NULL, take_ptr(&build));
	return stored_add_tags(stored, id, tags, err) ? take_ptr(&id) : NULL;
}

static void drop(cJSON *array, cJSON *item)
{
	cJSON_Delete(cJSON_DetachItemViaPointer(array, item));
}

bool stored_add_tags(struct stored *stored, const char *build_id, const struct strlist *tags,
		     struct err *err)
{
	AUTO(strlist_release) struct strlist all = { 0 };
	cJSON *item;

	strlist_add_all(&all, strlist_vector(tags));
	cJSON_ArrayForEach(item, stored->tags)
		strlist_add(&all, text_at(item, "tag"));
	strlist_sort_unique(&all);
	if (all.count > TEMPLATE_TAGS_MAX) {
		err_set(err, ERR_INVALID, "a template has %d tags at most", TEMPLATE_TAGS_MAX);
		return err_hint(err, "remove some");
	}
	for (size_t i = 0; i < tags->count; i++) {
		item = json_add_object(stored->tags, NULL);
		json_add_string(item, "tag", tags->items[i]);
		json_add_string(item, "build", build_id);
		json_add_int(item, "createdAt", unix_ms());
	}
	return stored_save(stored, err);
}

bool stored_remove_tags(struct stored *stored, const struct strlist *tags, struct err *err)
{
	for (cJSON *item = stored->tags->child, *next; item; item = next) {
		next = item->next;
		if (strlist_contains(tags, text_at(item, "tag")))
			drop(stored->tags, item);
	}
	return stored_save(stored, err);
}

/* Those that the record does not list. stored->builds may be NULL. */
static void remove_stray_builds(const struct stored *stored)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	bool all_gone = true;

	list_dir(stored->dir, &names, &(struct err){ 0 });
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *dir = stored_build_dir(stored, names.items[i]);

		if (is_id(names.items[i], BUILD_ID_LENGTH) && !stored_build(stored, names.items[i]))
			all_gone &= build_remove(dir);
	}
	if (all_gone && !stored->builds)
		remove_tree(stored->dir, &(struct err){ 0 });
}

bool stored_remove(const struct stored *stored, struct err *err)
{
	AUTO(free) char *path = path_join(stored->dir, RECORD);
	AUTO(free) char *name = stored_document(stored->dir);

	if (gateway.documents)
		return gateway.documents->remove(name, stored->record, err);
	if (!remove_tree(path, err) || !sync_path(stored->dir, err))
		return false;
	remove_stray_builds(&(struct stored){ stored->dir });
	return true;
}

/* What was seen of each build, once: one that ends meanwhile must not be judged in two ways. */
struct survey {
	struct strlist ready, pending;
};

static void survey_release(struct survey *survey)
{
	strlist_release(&survey->ready);
	strlist_release(&survey->pending);
}
#define auto_survey_release survey_release

static void survey_builds(const struct stored *stored, struct survey *survey)
{
	const cJSON *build;

	cJSON_ArrayForEach(build, stored->builds) {
		const char *id = text_at(build, "id");
		enum build_status status = stored_status(stored, id, NULL);

		if (status == BUILD_READY)
			strlist_add(&survey->ready, id);
		else if (status == BUILD_RUNNING ||
			 (status == BUILD_WAITING &&
			  unix_ms() - number_of(build, "createdAt") < UPLOADING_MS))
			strlist_add(&survey->pending, id);
	}
}

/* Fills tagged with the builds that keep a tag. */
static bool drop_dead_tags(struct stored *stored, const struct survey *survey,
			   struct strlist *tagged)
{
	AUTO(strlist_release) struct strlist settled = { 0 };
	bool changed = false;

	for (int i = cJSON_GetArraySize(stored->tags); i--;) {
		cJSON *item = cJSON_GetArrayItem(stored->tags, i);
		const char *tag = text_at(item, "tag"), *build = text_at(item, "build");
		bool is_ready = strlist_contains(&survey->ready, build);

		if (strlist_contains(&settled, tag) ||
		    (!is_ready && !strlist_contains(&survey->pending, build))) {
			drop(stored->tags, item);
			changed = true;
		} else if (is_ready) {
			strlist_add(&settled, tag);
			strlist_add(tagged, build);
		}
	}
	return changed;
}

static uint64_t tidy_builds(struct stored *stored, struct survey *survey)
{
	AUTO(strlist_release) struct strlist tagged = { 0 };
	bool changed = drop_dead_tags(stored, survey, &tagged);
	uint64_t bytes = 0;

	for (int i = cJSON_GetArraySize(stored->builds), spare = 0; i--;) {
		cJSON *build = cJSON_GetArrayItem(stored->builds, i);
		const char *id = text_at(build, "id");
		AUTO(free) char *dir = stored_build_dir(stored, id);
		AUTO(cJSON_Delete) cJSON *outcome = NULL;

		if (strlist_contains(&tagged, id)) {
			stored_status(stored, id, &outcome);
			bytes += (uint64_t)number_of(outcome, "bytes");
		} else if (!strlist_contains(&survey->pending, id)) {
			build_remove_content(dir);

			/* A snapshot has no log to be kept for. */
			if (json_get(build, "sandbox") || ++spare > TEMPLATE_SPARE_BUILDS) {
				drop(stored->builds, build);
				changed = true;
			}
		}
	}
	if (!stored->builds->child)
		stored_remove(stored, &(struct err){ 0 });
	else if (!changed || stored_save(stored, &(struct err){ 0 }))
		remove_stray_builds(stored);
	return bytes;
}

static uint64_t tidy(const char *folder, const char *id)
{
	AUTO(stored_release) struct stored stored = { path_join(folder, id) };
	AUTO(survey_release) struct survey survey = { 0 };
	struct err err = { 0 };

	stored.record = read_record(stored.dir, false, &err);
	if (!stored.record && err.kind == ERR_NOT_FOUND)
		remove_stray_builds(&stored);
	if (!stored.record || !read_fields(&stored))
		return 0;
	survey_builds(&stored, &survey);
	return tidy_builds(&stored, &survey);
}

void stored_tidy(const char *folder, const char *id)
{
	tidy(folder, id);
}

void stored_tidy_document(const char *document)
{
	const char *id = strrchr(document, '.'), *digest = document + strlen(DOCUMENTS);
	AUTO(free) char *folder = gateway_path("templates/%.*s", (int)(id - digest), digest);

	tidy(folder, id + 1);
}

uint64_t stored_tidy_all(const char *folder)
{
	AUTO(strlist_release) struct strlist ids = { 0 };
	uint64_t bytes = 0;

	stored_list(folder, &ids, &(struct err){ 0 });
	for (size_t i = 0; i < ids.count; i++)
		bytes += tidy(folder, ids.items[i]);
	return bytes;
}
