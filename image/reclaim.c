#include "image/reclaim.h"

#include <time.h>

#include "image/quicksand/published.h"
#include "image/recipe.h"
#include "image/steps.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_SNAPSHOT_RECORD MIB
#define IDLE_SECONDS 86400
#define KEPT_IDLE_SNAPSHOTS 8

static void note_removed(struct reclaim *reclaim, const char *kind, const char *name,
			 const char *path, uint64_t size)
{
	cJSON *row = json_add_object(reclaim->removed, NULL);

	json_add_string(row, "kind", kind);
	json_add_string(row, "name", name);
	json_add_string(row, "path", path);
	json_add_int(row, "sizeBytes", (int64_t)size);
	reclaim->freed_bytes += size;
}

static bool remove_entry(struct reclaim *reclaim, const char *kind, const char *name,
			 const char *entry, bool force, struct err *err)
{
	uint64_t size = tree_size(entry);

	if (reclaim->dry_run ? !store_check_unused(entry, err) : !store_remove(entry, force, err))
		return false;
	note_removed(reclaim, kind, name, entry, size);
	return true;
}

static bool remove_if_unused(struct reclaim *reclaim, const char *kind, const char *entry,
			     struct err *err)
{
	if (remove_entry(reclaim, kind, path_name(entry), entry, false, err))
		return true;
	if (err->kind != ERR_CONFLICT && err->kind != ERR_NOT_FOUND)
		return false;
	*err = (struct err){ 0 };
	return true;
}

static bool list_cache(const struct store *store, const char *name, struct strlist *entries,
		       struct err *err)
{
	AUTO(free) char *dir = path_join(store->cache, name);

	return store_list(dir, entries, err);
}

/* The id of the image that a warm snapshot was taken of; NULL if the entry is none. */
static char *snapshot_image(const char *entry)
{
	AUTO(free) char *path = path_join(entry, "snapshot.json");
	struct err ignored = { 0 };
	AUTO(cJSON_Delete) cJSON *record = json_read_file(path, MAX_SNAPSHOT_RECORD, &ignored);

	return json_get(record, "version") ? json_dup_string(json_get(record, "image")) : NULL;
}

static bool remove_snapshots_of(struct reclaim *reclaim, const struct image *image, struct err *err)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (!list_cache(reclaim->store, "snapshots", &entries, err))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		AUTO(free) char *id = snapshot_image(entries.items[i]);

		if (id && streq(id, image->id) &&
		    !remove_if_unused(reclaim, "snapshot", entries.items[i], err))
			return false;
	}
	return true;
}

static bool remove_item(struct reclaim *reclaim, const struct catalog_item *item, bool force,
			struct err *err)
{
	if (!remove_entry(reclaim, "image", item->name, item->dir, force, err))
		return false;
	recipe_forget(reclaim->store, item->dir);
	return !item->image || remove_snapshots_of(reclaim, item->image, err);
}

static bool depends_on(const struct catalog_item *item, const struct catalog_item *base)
{
	return base->kind == IMAGE_IMPORTED && item->base && streq(item->base, base->name);
}

static bool check_removable(const struct catalog *catalog, const struct catalog_item *item,
			    struct err *err)
{
	/* Many things have a manifest.json, and this would delete the whole folder. */
	if (item->kind == IMAGE_SAVE && !item->base) {
		err_set(err, ERR_INVALID, "%s", item->problem);
		return err_hint(err, "if it is a damaged save, remove it with --force");
	}
	for (size_t i = 0; i < catalog->count; i++) {
		const struct catalog_item *other = &catalog->items[i];

		if (other->kind == IMAGE_SAVE && other->image && depends_on(other, item)) {
			err_set(err, ERR_CONFLICT, "the save %s needs it", other->dir);
			return err_hint(err, "remove that save first, or give it up with --force");
		}
	}
	return true;
}

bool reclaim_image(struct reclaim *reclaim, const struct catalog *catalog,
		   const struct catalog_item *item, bool force, struct err *err)
{
	if ((!force && !check_removable(catalog, item, err)) ||
	    !remove_item(reclaim, item, force, err))
		return err_wrap(err, "cannot remove '%s'", item->name);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct catalog_item *other = &catalog->items[i];

		if (other->kind == IMAGE_PREPARED && depends_on(other, item) &&
		    !remove_item(reclaim, other, force, err))
			return false;
	}
	return true;
}

static void sweep_leftovers(struct reclaim *reclaim)
{
	const struct store *store = reclaim->store;
	AUTO(strlist_release) struct strlist dirs = { 0 };
	uint64_t size = wheel_sweep_downloads(store);

	strlist_printf(&dirs, "%s/wheels", store->cache);
	strlist_printf(&dirs, "%s/images", store->cache);
	strlist_printf(&dirs, "%s/snapshots", store->cache);
	strlist_printf(&dirs, "%s/" STEPS_FOLDER, store->cache);
	strlist_printf(&dirs, "%s/images", store->state);
	for (size_t i = 0; i < dirs.count; i++)
		size += store_sweep(dirs.items[i]);
	if (size)
		note_removed(reclaim, "leftovers", "unfinished files", NULL, size);
}

static bool collect_prepared(struct reclaim *reclaim, const struct catalog *catalog, bool all,
			     struct err *err)
{
	for (size_t i = 0; i < catalog->count; i++) {
		const struct catalog_item *item = &catalog->items[i];

		if (item->kind == IMAGE_PREPARED && !item->foreign && (all || item->orphan) &&
		    !remove_if_unused(reclaim, "image", item->dir, err))
			return false;
	}
	return true;
}

static bool has_image(const struct catalog *catalog, const char *id)
{
	for (size_t i = 0; i < catalog->count; i++)
		if (catalog->items[i].image && streq(catalog->items[i].image->id, id))
			return true;
	return false;
}

static bool collect_snapshots(struct reclaim *reclaim, const struct catalog *catalog,
			      int64_t unused_since, bool all, struct err *err)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (!list_cache(reclaim->store, "snapshots", &entries, err))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		const char *entry = entries.items[i];
		AUTO(free) char *id = snapshot_image(entry);

		if (id &&
		    (all || store_last_use(entry) <= unused_since || !has_image(catalog, id)) &&
		    !remove_if_unused(reclaim, "snapshot", entry, err))
			return false;
	}
	return true;
}

static bool collect_wheels(struct reclaim *reclaim, int64_t unused_since, bool all, struct err *err)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (!list_cache(reclaim->store, "wheels", &entries, err))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		const char *entry = entries.items[i];
		bool stale = !wheel_is_known_entry(reclaim->store, entry) &&
			     !published_is_default(entry) && store_last_use(entry) <= unused_since;

		if (wheel_owns_entry(entry) && (all || stale) &&
		    !remove_if_unused(reclaim, "download", entry, err))
			return false;
	}
	return true;
}

struct step_judge {
	const struct catalog *catalog;
	int64_t unused_since;
};

static bool step_is_useless(const char *image_id, int64_t last_use, const void *context)
{
	const struct step_judge *judge = context;

	return last_use <= judge->unused_since || !has_image(judge->catalog, image_id);
}

/* They share their files, so only their sum has a size. */
static void collect_steps(struct reclaim *reclaim, const struct step_judge *judge)
{
	const struct steps_cleanup cleanup = { STEPS_MAX_BYTES, INT64_MAX, step_is_useless, judge,
					       reclaim->dry_run };
	uint64_t size = steps_clean(reclaim->store, &cleanup);

	if (size)
		note_removed(reclaim, "steps", "cached steps of builds", NULL, size);
}

bool reclaim_garbage(struct reclaim *reclaim, int64_t unused_since, bool all, struct err *err)
{
	AUTO(catalog_release) struct catalog catalog = { 0 };

	if (!reclaim->dry_run)
		sweep_leftovers(reclaim);
	if (!catalog_load(&catalog, reclaim->store, err))
		return false;
	collect_steps(reclaim, &(struct step_judge){ &catalog, all ? INT64_MAX : unused_since });
	return collect_snapshots(reclaim, &catalog, unused_since, all, err) &&
	       collect_prepared(reclaim, &catalog, all, err) &&
	       collect_wheels(reclaim, unused_since, all, err);
}

struct aged_entry {
	int64_t last_use;
	const char *path;
};

static int newest_first(const void *a, const void *b)
{
	const struct aged_entry *left = a, *right = b;

	return (left->last_use < right->last_use) - (left->last_use > right->last_use);
}

void reclaim_old_snapshots(const struct store *store, uint64_t max_bytes)
{
	AUTO(strlist_release) struct strlist entries = { 0 };
	struct err ignored = { 0 };
	size_t count = 0, idle = 0;
	uint64_t bytes = 0;

	list_cache(store, "snapshots", &entries, &ignored);

	AUTO(free) struct aged_entry *aged = xcalloc(entries.count + 1, sizeof(*aged));

	for (size_t i = 0; i < entries.count; i++) {
		const char *entry = entries.items[i];
		AUTO(free) char *id = snapshot_image(entry);

		if (id)
			aged[count++] = (struct aged_entry){ store_last_use(entry), entry };
	}
	qsort(aged, count, sizeof(*aged), newest_first);
	for (size_t i = 0; i < count; i++) {
		bytes += tree_size(aged[i].path);
		idle += aged[i].last_use < time(NULL) - IDLE_SECONDS;
		if (bytes > max_bytes || idle > KEPT_IDLE_SNAPSHOTS)
			store_remove(aged[i].path, false, &ignored);
	}
}
