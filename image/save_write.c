/* Writing a save: always one layer, which is a true delta against the base image. */
#include "image/save.h"

#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "image/recipe.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

#define ESQ_KEY_VERSION 1

static bool is_part_of_save(const char *name)
{
	return streq(name, SAVE_MANIFEST) || streq(name, SAVE_LAYERS) ||
	       streq(name, RECIPE_IDENTITY) || streq(name, ".DS_Store") || skip_prefix(name, "._");
}

/* Replacing deletes the whole folder, and many things have a manifest.json. */
static bool check_replaceable(const char *dir, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (list_dir(dir, &names, err) && !names.count)
		return true;
	if (!strlist_contains(&names, SAVE_MANIFEST) || !strlist_contains(&names, SAVE_LAYERS)) {
		err_set(err, ERR_CONFLICT, "it exists and is not a save");
		return err_hint(err, "choose another name");
	}
	for (size_t i = 0; i < names.count; i++) {
		if (!is_part_of_save(names.items[i])) {
			err_set(err, ERR_CONFLICT, "that would delete its %s", names.items[i]);
			return err_hint(err, "move that out, or choose another name");
		}
	}
	return true;
}

static bool check_writable(const char *target, struct err *err)
{
	AUTO(free) char *parent = path_parent(target);

	return make_dirs(parent, err) &&
	       (access(parent, W_OK) == 0 || err_sys(err, errno, "cannot save in %s", parent));
}

char *save_target(const char *name, struct err *err)
{
	bool is_path = strchr(name, '/');

	if (!is_path && (!*name || *name == '.')) {
		err_set(err, ERR_INVALID, "'%s' cannot be a save's name", name);
		err_hint(err, "give a name such as 'built', or a path with a slash in it");
		return NULL;
	}

	AUTO(free) char *given = is_path ? xstrdup(name) : path_join(SAVE_FOLDER, name);
	AUTO(free) char *absolute = path_absolute(given, err);

	if (!absolute)
		return NULL;

	char *real = realpath(absolute, NULL);
	AUTO(free) char *target = real ? real : take_ptr(&absolute);

	if (!check_replaceable(target, err)) {
		err_wrap(err, "cannot save to %s", target);
		return NULL;
	}
	return check_writable(target, err) ? take_ptr(&target) : NULL;
}

static bool write_manifest(const char *dir, const struct save_source *source, struct err *err)
{
	const struct image *image = source->image;
	AUTO(cJSON_Delete) cJSON *manifest = cJSON_CreateObject();
	AUTO(free) char *path = path_join(dir, SAVE_MANIFEST);
	uint8_t random[16];

	json_add_int(manifest, "version", SAVE_FORMAT);
	json_add_string(manifest, "arch", image->arch->save_name);
	json_add_string(json_add_object(manifest, "config"), "image", image->base.name);

	cJSON *ours = json_add_object(manifest, "esq");

	randombytes_buf(random, sizeof(random));
	json_add_int(ours, "version", ESQ_KEY_VERSION);
	json_add_string(ours, "id", short_digest(random, sizeof(random)).text);
	json_add_string(ours, "label", source->label);
	json_add_string(ours, "baseSha256", image->base.disk_sha256);
	json_add_string(ours, "baseVersion", image->base.wheel_version);
	json_add_bool(ours, "ownInit", image->own_init);
	return json_write_file(path, manifest, err);
}

bool save_fill(const char *dir, const struct save_source *source, struct err *err)
{
	AUTO(free) char *layers = path_join(dir, SAVE_LAYERS);
	AUTO(free) char *layer = path_join(layers, "0.qcow2");

	if (mkdir(layers, 0777) < 0)
		return err_sys(err, errno, "cannot create %s", layers);
	return source->write_layer(layer, source->context, err) && write_manifest(dir, source, err);
}

static bool build_save(const char *staging, void *context, struct err *err)
{
	return save_fill(staging, context, err);
}

bool save_write(const char *target, const struct save_source *source, struct err *err)
{
	const struct image *image = source->image;
	struct save_source copy = *source;

	/* A save's own hold is the last that image_open takes. */
	if (source->last_use && image->hold_count && streq(image->dir, target))
		flock(image->holds[image->hold_count - 1], LOCK_UN);
	return check_replaceable(target, err) && store_replace(target, build_save, &copy, err);
}
