#include "serve/gateway/kubernetes/collector.h"

#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/kubernetes/bucket.h"
#include "serve/gateway/kubernetes/placement.h"
#include "serve/gateway/kubernetes/secrets.h"
#include "serve/gateway/templates/stored.h"
#include "util/files.h"

/* Far longer than it takes from the making of a label or a file until a record names it. */
#define GRACE_MS (2 * 3600 * INT64_C(1000))

struct sweep {
	struct objects *objects;
	const char *folder;
	const struct strlist *named;
	int64_t before;
};

/* A build that has lost its tags keeps only its log. */
static void add_named(const cJSON *document, struct strlist *named)
{
	const struct stored stored = { .builds = json_get(document, "builds") };
	const cJSON *item;

	strlist_add(named, text_of(json_get(document, "place"), "export"));
	cJSON_ArrayForEach(item, stored.builds)
		strlist_add(named, text_of(item, "id"));
	cJSON_ArrayForEach(item, json_get(document, "tags"))
		strlist_add(named, text_of(json_get(stored_build(&stored, text_at(item, "build")),
						    "outcome"),
					   "export"));
}

static bool find_named(struct strlist *named, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!watch_is_live(&secrets))
		return err_set(err, ERR_FAILED, "the copy of the records may be out of date");
	gateway.documents->list("", &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO(cJSON_Delete) cJSON *document = gateway.documents->peek(names.items[i]);

		if (document && number_of(document, "version") != 1)
			return err_set(err, ERR_FAILED,
				       "cannot read the Secret " SECRET_PREFIX "%s",
				       names.items[i]);
		add_named(document, named);
	}
	strlist_sort_unique(named);
	return true;
}

static bool delete_unless_named(const struct object_info *object, void *context, struct err *err)
{
	const struct sweep *sweep = context;
	AUTO(free) char *key = path_join(sweep->folder, object->name);
	int64_t made_at = streq(sweep->folder, PORTABLE_MANIFESTS) ? bucket_label_time(object->name)
								   : object->modified * 1000;

	return made_at >= sweep->before || strlist_contains_sorted(sweep->named, object->name) ||
	       objects_delete(sweep->objects, key, err);
}

static bool collect_folder(const char *folder, struct sweep *sweep, struct err *err)
{
	AUTO(free) char *location = path_join(gateway.cluster.store, folder);
	AUTO(objects_close) struct objects *objects = sweep->objects = objects_open(location, err);

	for (const char *const *each = STRINGS(PORTABLE_MANIFESTS, "uploads", "logs"); *each;
	     each++) {
		sweep->folder = *each;
		if (!objects || !objects_list(objects, *each, delete_unless_named, sweep, err))
			return false;
	}
	return portable_collect(objects, NULL, err);
}

bool collect_store(struct err *err)
{
	AUTO(strlist_release) struct strlist folders = { 0 };
	AUTO(strlist_release) struct strlist named = { 0 };
	struct sweep sweep = { .named = &named, .before = unix_ms() - GRACE_MS };
	bool all_done = true;

	if (!find_named(&named, err) || !bucket_list_folders(&folders, err))
		return false;
	for (size_t i = 0; i < folders.count; i++)
		all_done &= collect_folder(folders.items[i], &sweep, err);
	return all_done;
}
