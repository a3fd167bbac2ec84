#include "image/pin.h"

#include <string.h>
#include <sys/stat.h>

#include "image/base.h"
#include "util/files.h"

#define PIN_MANIFEST "pin.json"
#define MAX_MANIFEST MIB
#define MAX_LAYERS 1000

static char *layer_path(const char *dir, size_t index)
{
	return xasprintf("%s/%zu.qcow2", dir, index);
}

static bool build_pin(const char *staging, void *context, struct err *err)
{
	const struct image *image = *(const struct image **)context;
	AUTO(free) char *kernel = path_join(staging, BASE_KERNEL);
	AUTO(free) char *initrd = path_join(staging, BASE_INITRD);
	AUTO(free) char *path = path_join(staging, PIN_MANIFEST);
	AUTO(cJSON_Delete) cJSON *manifest = base_describe(image);

	for (size_t i = 0; i < image->layers.count; i++) {
		AUTO(free) char *layer = layer_path(staging, i);
		const char *from = image->layers.items[i];
		bool may_change = i >= image->base.layer_count && image->in_user_folder;

		if (may_change ? !store_copy_file(from, layer, err)
			       : !store_share_file(from, layer, err))
			return false;
	}
	json_add_int(manifest, "layers", (int64_t)image->layers.count);
	return store_share_file(image->kernel, kernel, err) &&
	       store_share_file(image->initrd, initrd, err) && json_write_file(path, manifest, err);
}

bool pin_create(const struct image *image, const char *dir, struct err *err)
{
	AUTO(close) int hold = store_ensure(dir, build_pin, (void *)&image, err);

	return hold >= 0;
}

static bool takes_copies(const struct image *image, const char *folder)
{
	struct stat here, layer;

	for (size_t i = 0; i < image->layers.count; i++)
		if (stat(folder, &here) == 0 && stat(image->layers.items[i], &layer) == 0 &&
		    here.st_dev != layer.st_dev)
			return true;
	return image->in_user_folder;
}

bool pin_create_often(const struct store *store, const struct image *image, const char *dir,
		      struct err *err)
{
	if (!takes_copies(image, store->state))
		return pin_create(image, dir, err);

	AUTO(free) char *root = path_join(store->state, "pinned");
	AUTO(free) char *shared = xasprintf("%s/%s-%d", root, image->id, image->own_init);
	AUTO(strlist_release) struct strlist all = { 0 };

	store_list(root, &all, &(struct err){ 0 });
	for (size_t i = 0; i < all.count; i++)
		if (strcmp(all.items[i], shared) != 0)
			store_remove(all.items[i], false, &(struct err){ 0 });

	AUTO(close) int hold = store_ensure(shared, build_pin, (void *)&image, err);
	AUTO(image_close) struct image *copy = hold < 0 ? NULL : pin_open(shared, err);

	return copy && pin_create(copy, dir, err);
}

struct image *pin_open(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, PIN_MANIFEST);
	AUTO(cJSON_Delete) cJSON *manifest = json_read_file(path, MAX_MANIFEST, err);
	AUTO(image_close) struct image *image =
		manifest ? base_from_description(manifest, path, err) : NULL;
	int64_t layers;

	if (!image)
		return NULL;
	if (!json_int(json_get(manifest, "layers"), (int64_t)image->base.layer_count, MAX_LAYERS,
		      &layers)) {
		err_set(err, ERR_INVALID, "%s is damaged", path);
		return NULL;
	}
	image->dir = xstrdup(dir);
	image->kernel = path_join(dir, BASE_KERNEL);
	image->initrd = path_join(dir, BASE_INITRD);
	for (size_t i = 0; i < (size_t)layers; i++)
		strlist_add_owned(&image->layers, layer_path(dir, i));
	return take_ptr(&image);
}

bool pin_exists(const char *dir)
{
	AUTO(free) char *path = path_join(dir, PIN_MANIFEST);

	return path_exists(path);
}

char *pinned_image_dir(const char *home)
{
	return path_join(home, "image");
}

char *pinned_image_id(const char *home)
{
	AUTO(free) char *dir = pinned_image_dir(home);
	AUTO(image_close) struct image *image = pin_open(dir, &(struct err){ 0 });

	return image ? xstrdup(image->id) : NULL;
}
