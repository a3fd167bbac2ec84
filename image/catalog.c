#include "image/catalog.h"

#include "image/base.h"
#include "image/quicksand/published.h"
#include "image/recipe.h"
#include "image/save.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_IDENTITY (8 * MIB)

static const char *const kind_names[] = {
	[IMAGE_SAVE] = "save",
	[IMAGE_PREPARED] = "prepared",
	[IMAGE_IMPORTED] = "imported",
	[IMAGE_DOWNLOADED] = "downloaded",
};

void catalog_release(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->count; i++) {
		struct catalog_item *item = &catalog->items[i];

		free(item->name);
		free(item->dir);
		free(item->base);
		image_close(item->image);
		free(item->problem);
		cJSON_Delete(item->identity);
	}
	free(catalog->items);
	*catalog = (struct catalog){ 0 };
}

static struct catalog_item *add_item(struct catalog *catalog, enum image_kind kind,
				     const char *name, const char *dir)
{
	catalog->items = xreallocarray(catalog->items, catalog->count + 1, sizeof(*catalog->items));
	catalog->items[catalog->count] =
		(struct catalog_item){ .kind = kind, .name = xstrdup(name), .dir = xstrdup(dir) };
	return &catalog->items[catalog->count++];
}

static void add_base(struct catalog *catalog, enum image_kind kind, const char *name,
		     const char *dir)
{
	struct catalog_item *item = add_item(catalog, kind, name, dir);
	struct err err = { 0 };
	const char *parent = kind == IMAGE_DOWNLOADED ? published_find(name)->parent : NULL;

	item->base = parent ? xstrdup(parent) : NULL;
	item->image = base_read(dir, &err);
	if (!item->image)
		item->problem = xstrdup(err.message);
}

static bool read_save(struct catalog_item *item, const struct store *store, struct err *err)
{
	AUTO(save_free) struct save *save = save_read(item->dir, err);

	if (!save)
		return false;

	AUTO(free) char *base = save_choose_base(save, store);
	AUTO(free) char *entry = save_is_over_import(save) ? base_imported_entry(store, base)
							   : base_entry(store, base, save->arch);
	AUTO(free) char *short_name = entry ? base_name_of_entry(store, entry) : NULL;

	item->base = short_name ? take_ptr(&short_name) : take_ptr(&base);
	item->foreign = !save->id;
	if (!entry || !path_exists(entry)) {
		item->orphan = save_is_over_import(save);
		return err_set(err, ERR_NOT_FOUND, "its base '%s' %s", save->base_name,
			       item->orphan ? "is missing" : "is not downloaded yet");
	}

	AUTO(image_close) struct image *image = base_read(entry, err);

	if (image)
		image->in_user_folder = item->kind != IMAGE_PREPARED;
	if (!image || !save_apply(save, image, err)) {
		item->orphan = err->kind == ERR_CONFLICT;
		return false;
	}
	item->image = take_ptr(&image);
	return true;
}

static const struct catalog_item *add_save(struct catalog *catalog, const struct store *store,
					   enum image_kind kind, const char *name, const char *dir)
{
	struct catalog_item *item = add_item(catalog, kind, name, dir);
	AUTO(free) char *identity = path_join(dir, RECIPE_IDENTITY);
	struct err err = { 0 };

	if (!read_save(item, store, &err))
		item->problem = xstrdup(err.message);
	if (kind == IMAGE_PREPARED)
		item->identity = json_read_file(identity, MAX_IDENTITY, &err);
	return item;
}

static bool add_bases(struct catalog *catalog, const struct store *store, enum image_kind kind,
		      struct err *err)
{
	AUTO(free) char *dir = kind == IMAGE_IMPORTED ? path_join(store->state, "images")
						      : path_join(store->cache, "wheels");
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (!store_list(dir, &entries, err))
		return false;
	for (size_t i = 0; i < entries.count; i++) {
		AUTO(free) char *name = base_name_of_entry(store, entries.items[i]);

		if (name)
			add_base(catalog, kind, name, entries.items[i]);
	}
	return true;
}

static bool add_saves(struct catalog *catalog, const struct store *store, struct err *err)
{
	AUTO(free) char *dir = path_join(store->cache, "images");
	AUTO(strlist_release) struct strlist prepared = { 0 };
	AUTO(strlist_release) struct strlist saves = { 0 };

	if (!store_list(dir, &prepared, err))
		return false;
	for (size_t i = 0; i < prepared.count; i++)
		if (recipe_owns_entry(store, prepared.items[i]))
			add_save(catalog, store, IMAGE_PREPARED, path_name(prepared.items[i]),
				 prepared.items[i]);
	save_list(&saves);
	for (size_t i = 0; i < saves.count; i++)
		add_save(catalog, store, IMAGE_SAVE, path_name(saves.items[i]), saves.items[i]);
	return true;
}

static void mark_current(struct catalog *catalog, const struct store *store)
{
	AUTO(recipe_release) struct recipe recipe = { 0 };
	AUTO(free) char *entry = NULL;
	struct err ignored = { 0 };

	if (recipe_recall(store, &recipe, &entry, &ignored))
		for (size_t i = 0; i < catalog->count; i++)
			catalog->items[i].current = streq(catalog->items[i].dir, entry);
}

bool catalog_load(struct catalog *catalog, const struct store *store, struct err *err)
{
	*catalog = (struct catalog){ 0 };
	if (!add_bases(catalog, store, IMAGE_DOWNLOADED, err) ||
	    !add_bases(catalog, store, IMAGE_IMPORTED, err) || !add_saves(catalog, store, err))
		return false;
	mark_current(catalog, store);
	return true;
}

static const struct catalog_item *find_save(struct catalog *catalog, const struct store *store,
					    const char *name)
{
	AUTO(free) char *dir = *name && image_may_be_path(store, name) ? save_find(name) : NULL;

	if (!dir)
		return NULL;
	for (size_t i = 0; i < catalog->count; i++)
		if (streq(catalog->items[i].dir, dir))
			return &catalog->items[i];
	return add_save(catalog, store, IMAGE_SAVE, dir, dir);
}

static const struct catalog_item *not_found(const struct catalog *catalog, const char *name,
					    struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	for (size_t i = 0; i < catalog->count; i++)
		strlist_add(&names, catalog->items[i].name);

	const char *near = nearest_word(name, strlist_vector(&names));

	err_set(err, ERR_NO_SUCH_IMAGE, "there is no image named '%s'", name);
	if (base_is_builtin(name))
		err_hint(err, "download it first: esq image prepare --image %s", name);
	else if (near)
		err_hint(err, "did you mean '%s'?", near);
	else
		err_hint(err, "`esq image ls` lists the images");
	return NULL;
}

/* Quicksand's images have one name for both CPUs. */
static bool is_passed_over(const struct catalog *catalog, const struct store *store,
			   const struct catalog_item *item)
{
	if (!item->image || item->image->arch == store_arch(store))
		return false;
	for (size_t i = 0; i < catalog->count; i++)
		if (&catalog->items[i] != item && streq(catalog->items[i].name, item->name))
			return true;
	return store->arch;
}

static bool is_for_arch(const struct store *store, const struct catalog_item *item, struct err *err)
{
	AUTO(save_free) struct save *save = save_read(item->dir, &(struct err){ 0 });

	return !save || image_check_arch(store, item->name, save->arch, err);
}

const struct catalog_item *catalog_find(struct catalog *catalog, const struct store *store,
					const char *name, struct err *err)
{
	const struct catalog_item *found = find_save(catalog, store, name);
	AUTO(free) char *entry = base_entry(store, name, store_arch(store));
	size_t labelled = 0;

	if (found)
		return is_for_arch(store, found, err) ? found : NULL;
	for (size_t i = 0; i < catalog->count; i++) {
		const struct catalog_item *item = &catalog->items[i];

		if (is_passed_over(catalog, store, item) && !streq(item->dir, name))
			continue;
		if (streq(item->name, name) || streq(item->dir, name) ||
		    (entry && streq(item->dir, entry)))
			return item;
		if (item->image && streq(item->image->label, name)) {
			found = item;
			labelled++;
		}
	}
	if (labelled <= 1)
		return found ? found : not_found(catalog, name, err);
	err_set(err, ERR_INVALID, "several images have the label '%s'", name);
	err_hint(err, "give a name from `esq image ls`");
	return NULL;
}

static void add_from_identity(cJSON *out, const struct catalog_item *item, const char *key)
{
	AUTO(strlist_release) struct strlist texts = { 0 };

	json_strings(json_get(item->identity, key), &texts);
	json_add_strings(out, key, strlist_vector(&texts));
}

cJSON *catalog_describe(const struct catalog_item *item)
{
	cJSON *out = cJSON_CreateObject();
	const struct image *image = item->image;

	json_add_string(out, "name", item->name);
	json_add_string(out, "kind", kind_names[item->kind]);
	json_add_string(out, "label", image ? image->label : NULL);
	json_add_string(out, "id", image ? image->id : NULL);
	json_add_string(out, "base", item->base);
	json_add_string(out, "arch", image ? image->arch->name : NULL);
	add_from_identity(out, item, "packages");
	json_add_int(out, "sizeBytes", (int64_t)tree_size(item->dir));
	json_add_string(out, "lastUsed", format_time(store_last_use(item->dir)).text);
	json_add_string(out, "path", item->dir);
	json_add_bool(out, "current", item->current);
	json_add_string(out, "problem", item->problem);
	return out;
}

cJSON *catalog_describe_fully(const struct catalog_item *item)
{
	cJSON *out = catalog_describe(item);
	const struct image *image = item->image;

	json_add_string(out, "mirror", json_string(json_get(item->identity, "mirror")));
	add_from_identity(out, item, "installed");
	if (!image)
		return out;
	json_add_string(out, "distribution", image->base.distribution);
	json_add_string(out, "baseVersion", image->base.wheel_version);
	json_add_string(out, "baseSha256", image->base.disk_sha256);
	json_add_strings(out, "wheels", strlist_vector(&image->base.wheels));
	json_add_bool(out, "ownInit", image->own_init);
	json_add_int(out, "diskBytes", (int64_t)image->disk_bytes);
	json_add_strings(out, "env", strlist_vector(&image->env));
	json_add_string(out, "user", image->user);
	json_add_string(out, "workingDir", image->workdir);
	json_add_string(out, "kernel", image->kernel);
	json_add_string(out, "initrd", image->initrd);
	json_add_strings(out, "layers", strlist_vector(&image->layers));
	return out;
}
