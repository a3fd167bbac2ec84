/* Listing, describing, tagging and deleting a key's templates. */
#include "serve/gateway/call.h"
#include "serve/gateway/descriptions.h"
#include "serve/gateway/templates/builtin.h"
#include "serve/gateway/templates/lists.h"
#include "serve/gateway/templates/routes.h"
#include "serve/gateway/templates/source.h"
#include "util/text.h"

static void add_tags_of(cJSON *object, const struct stored *stored, const char *build_id)
{
	cJSON *tags = json_add_array(object, "tags");
	const cJSON *item;

	cJSON_ArrayForEach(item, stored->tags)
		if (streq(text_at(item, "build"), build_id) && stored_tag_counts(stored, item))
			json_add_string(tags, NULL, text_at(item, "tag"));
}

static cJSON *describe_build(const char *id, const void *context)
{
	const struct stored *stored = context;
	const cJSON *build = stored_build(stored, id);
	AUTO(cJSON_Delete) cJSON *outcome = NULL;
	cJSON *object = cJSON_CreateObject();

	json_add_string(object, "buildID", id);
	json_add_string(object, "status", build_status_name(stored_status(stored, id, &outcome)));

	int64_t began = number_of(build, "createdAt"), ended = number_of(outcome, "finishedAt");

	json_add_time(object, "createdAt", began);
	json_add_time(object, "updatedAt", MAX(began, ended));
	if (ended)
		json_add_time(object, "finishedAt", ended);
	json_add_int(object, "cpuCount", number_of(build, "cpus"));
	json_add_int(object, "memoryMB", number_of(build, "memoryMiB"));
	json_add_int(object, "diskSizeMB", number_of(outcome, "diskMiB"));
	json_add_string(object, "envdVersion", ENVD_VERSION);
	add_tags_of(object, stored, id);
	return object;
}

static const char *latest_build(const struct stored *stored)
{
	return text_at(cJSON_GetArrayItem(stored->builds, cJSON_GetArraySize(stored->builds) - 1),
		       "id");
}

/* It has the fields of both of E2B's forms: that of a list, and that of one template. */
static cJSON *describe_template(const struct stored *stored)
{
	const char *usual = text_at(stored_tag(stored, DEFAULT_TAG), "build");
	AUTO(cJSON_Delete) cJSON *latest = describe_build(latest_build(stored), stored);
	cJSON *object = cJSON_CreateObject();
	const cJSON *shown =
		usual ? json_add(object, "defaultBuild", describe_build(usual, stored)) : latest;
	int64_t used_at;

	for (const char *const *key =
		     STRINGS("buildID", "cpuCount", "memoryMB", "diskSizeMB", "envdVersion");
	     *key; key++)
		json_add(object, *key, cJSON_Duplicate(json_get(shown, *key), true));
	json_add_string(object, "templateID", stored->id);
	json_add_strings(object, "names", STRINGS(stored->name));
	json_add_strings(object, "aliases", STRINGS(stored->name));
	json_add_bool(object, "public", false);
	json_add_bool(object, "isDefault", false);
	json_add_null(object, "createdBy");
	json_add_time(object, "createdAt", number_of(stored->record, "createdAt"));
	json_add_string(object, "updatedAt", text_at(latest, "updatedAt"));
	json_add_string(object, "buildStatus", text_at(latest, "status"));
	json_add_int(object, "buildCount", number_of(stored->record, "buildCount"));
	json_add_int(object, "spawnCount", stored_uses(stored, &used_at));
	if (used_at)
		json_add_time(object, "lastSpawnedAt", used_at);
	else
		json_add_null(object, "lastSpawnedAt");
	return object;
}

static cJSON *describe_listed(const char *id, const void *folder)
{
	AUTO(stored_release) struct stored stored = { 0 };

	return stored_peek(&stored, folder, id) ? describe_template(&stored) : NULL;
}

/* Snapshots have a list of their own. */
bool gateway_template_list(struct request *request, struct err *err)
{
	AUTO(free) char *folder = stored_folder(call_of(request)->key);
	AUTO(strlist_release) struct strlist ids = { 0 };
	AUTO(strlist_release) struct strlist rows = { 0 };

	if (!stored_list(folder, &ids, err))
		return false;
	for (size_t i = 0; i < ids.count; i++) {
		AUTO(stored_release) struct stored stored = { 0 };

		if (stored_peek(&stored, folder, ids.items[i]) &&
		    !json_get(stored_build(&stored, latest_build(&stored)), "sandbox"))
			add_row(&rows, number_of(stored.record, "createdAt"), "%s", stored.id);
	}
	return reply_rows(request, &rows, describe_listed, folder, err);
}

bool gateway_template_get(struct request *request, struct err *err)
{
	AUTO(stored_release) struct stored stored = { 0 };
	struct template_name name;

	return open_callers(request, request->segments.items[0], &stored, &name, err) &&
	       reply_status(request, 200, describe_template(&stored));
}

/* wanted has commas between its words, and if it is NULL all will do. */
static bool is_wanted(const char *wanted, const char *word)
{
	AUTO(free) char *all = xasprintf(",%s,", wanted ? wanted : "");
	AUTO(free) char *one = xasprintf(",%s,", word);

	return !wanted || strcasestr(all, one);
}

bool gateway_template_builds(struct request *request, struct err *err)
{
	const char *statuses = strlist_get_env(&request->query, "statuses");
	const char *tags = strlist_get_env(&request->query, "tags");
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(strlist_release) struct strlist rows = { 0 };
	struct template_name name;
	const cJSON *build, *tag;

	if (!open_callers(request, request->segments.items[0], &stored, &name, err))
		return false;
	cJSON_ArrayForEach(build, stored.builds) {
		AUTO(cJSON_Delete) cJSON *object = describe_build(text_at(build, "id"), &stored);
		bool has_tag = !tags;

		cJSON_ArrayForEach(tag, json_get(object, "tags"))
			has_tag |= is_wanted(tags, json_string(tag));
		if (has_tag && is_wanted(statuses, text_at(object, "status")))
			add_row(&rows, number_of(build, "createdAt"), "%s", text_at(build, "id"));
	}
	return reply_rows(request, &rows, describe_build, &stored, err);
}

static bool reply_alias(struct request *request, const char *id, bool is_public)
{
	cJSON *reply = cJSON_CreateObject();

	json_add_string(reply, "templateID", id);
	json_add_bool(reply, "public", is_public);
	return reply_status(request, 200, reply);
}

static bool has_ready_build(const struct stored *stored)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, stored->tags)
		if (stored_tag_counts(stored, item))
			return true;
	return false;
}

/* Callers build a template unless it exists, so one that has only failed does not. */
bool gateway_template_alias(struct request *request, struct err *err)
{
	const char *text = request->segments.items[0];
	AUTO(stored_release) struct stored stored = { 0 };
	struct template_name name = { 0 };

	if (open_callers(request, text, &stored, &name, err))
		return ((!*name.tag && has_ready_build(&stored)) ||
			stored_resolve(&stored, template_tag(&name), err)) &&
		       reply_alias(request, stored.id, false);
	if (err->kind != ERR_NOT_FOUND)
		return false;
	if (builtin_exists(name.name) && streq(template_tag(&name), DEFAULT_TAG))
		return reply_alias(request, name.name, true);

	AUTO(image_close) struct image *image = template_image_open(text, err);

	return image && reply_alias(request, name.name, true);
}

static int lock_and_open(struct request *request, const char *text, struct stored *stored,
			 struct template_name *name, struct err *err)
{
	AUTO(free) char *folder = stored_folder(call_of(request)->key);
	AUTO(close) int lock = stored_lock(folder, err);

	return lock >= 0 && open_callers(request, text, stored, name, err) ? take_fd(&lock) : -1;
}

static void tidy(struct request *request, const struct stored *stored)
{
	AUTO(free) char *folder = stored_folder(call_of(request)->key);

	stored_tidy(folder, stored->id);
}

/* With a tag, as a snapshot's id has, the template's other tags stay. */
bool gateway_template_delete(struct request *request, struct err *err)
{
	AUTO(free) char *text = strlist_join(&request->segments, "/");
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(strlist_release) struct strlist tags = { 0 };
	struct template_name name;
	AUTO(close) int lock = lock_and_open(request, text, &stored, &name, err);

	if (lock < 0)
		return false;
	strlist_add(&tags, name.tag);
	if (*name.tag && !stored_tag(&stored, name.tag))
		return err_set(err, ERR_NOT_FOUND, "the tag '%s' does not exist", name.tag);
	if (*name.tag && !stored_remove_tags(&stored, &tags, err))
		return false;
	if (*name.tag && stored.tags->child)
		tidy(request, &stored);
	else if (!stored_remove(&stored, err))
		return false;
	return reply_status(request, 204, NULL);
}

bool gateway_tag_list(struct request *request, struct err *err)
{
	AUTO(stored_release) struct stored stored = { 0 };
	struct template_name name;
	const cJSON *item;

	if (!open_callers(request, request->segments.items[0], &stored, &name, err))
		return false;

	cJSON *list = cJSON_CreateArray();

	cJSON_ArrayForEach(item, stored.tags) {
		if (!stored_tag_counts(&stored, item))
			continue;

		cJSON *object = json_add_object(list, NULL);

		json_add_string(object, "tag", text_at(item, "tag"));
		json_add_string(object, "buildID", text_at(item, "build"));
		json_add_time(object, "createdAt", number_of(item, "createdAt"));
	}
	return reply_status(request, 200, list);
}

/* key names the field that has the template. Returns the lock. */
static int read_tagging(struct request *request, const char *key, struct stored *stored,
			struct template_name *name, struct strlist *tags, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = call_fields(request, STRINGS(key, "tags"), err);
	const char *text = NULL;

	if (!body || !field_string(body, key, &text, err) || !read_tags(body, tags, err))
		return -1;
	if (text && tags->count)
		return lock_and_open(request, text, stored, name, err);
	err_set(err, ERR_INVALID, "give \"%s\", and at least one tag", key);
	return -1;
}

bool gateway_tag_assign(struct request *request, struct err *err)
{
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(strlist_release) struct strlist tags = { 0 };
	struct template_name name;
	AUTO(close) int lock = read_tagging(request, "target", &stored, &name, &tags, err);
	const char *build =
		lock < 0 ? NULL : text_at(stored_resolve(&stored, template_tag(&name), err), "id");

	if (!build || !stored_add_tags(&stored, build, &tags, err))
		return false;
	tidy(request, &stored);

	cJSON *reply = cJSON_CreateObject();

	json_add_strings(reply, "tags", strlist_vector(&tags));
	json_add_string(reply, "buildID", build);
	return reply_status(request, 201, reply);
}

bool gateway_tag_remove(struct request *request, struct err *err)
{
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(strlist_release) struct strlist tags = { 0 };
	struct template_name name;
	AUTO(close) int lock = read_tagging(request, "name", &stored, &name, &tags, err);

	if (lock < 0)
		return false;
	if (*name.tag)
		return err_set(err, ERR_INVALID, "give the template's name without a tag");
	if (!stored_remove_tags(&stored, &tags, err))
		return false;
	tidy(request, &stored);
	return reply_status(request, 204, NULL);
}
