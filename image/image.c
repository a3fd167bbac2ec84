#include "image/image.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "image/base.h"
#include "image/pin.h"
#include "image/qcow2.h"
#include "image/recipe.h"
#include "image/save.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

bool image_check_arch(const struct store *store, const char *name, const struct arch *arch,
		      struct err *err)
{
	if (!store->arch || store->arch == arch)
		return true;
	err_set(err, ERR_INVALID, "%s is for %s, and --arch asks for %s", name, arch->save_name,
		store->arch->save_name);
	return err_hint(err, "leave out --arch, or choose an image for %s", store->arch->save_name);
}

char *image_name_for_arch(const struct store *store, const char *name)
{
	if (store_arch(store) == arch_host())
		return xstrdup(name);
	return xasprintf("%s-%s", name, store->arch->image_name);
}

bool image_may_be_path(const struct store *store, const char *name)
{
	return !store->own_choice || !streq(store->own_choice, name);
}

static struct image *open_base(const struct store *store, const char *name, struct err *err)
{
	AUTO(free) char *twin = image_name_for_arch(store, name);
	AUTO(free) char *entry = base_entry(store, twin, store_arch(store));
	bool has_twin = !base_is_builtin(name) && entry && path_exists(entry);

	return base_open(store, has_twin ? twin : name, store_arch(store), err);
}

static struct image *open_save(const struct store *store, const char *dir, struct err *err)
{
	bool ours = recipe_owns_entry(store, dir);
	/* Only what is ours records its use. */
	AUTO(close) int hold =
		ours ? store_ensure(dir, NULL, NULL, err) : store_lock_shared(dir, err);
	AUTO(save_free) struct save *save = hold < 0 ? NULL : save_read(dir, err);

	if (!save || !image_check_arch(store, dir, save->arch, err))
		return NULL;

	AUTO(free) char *base = save_choose_base(save, store);
	AUTO(image_close) struct image *image = save_is_over_import(save)
							? base_open_imported(store, base, err)
							: base_open(store, base, save->arch, err);

	if (!image) {
		err_wrap(err, "cannot load the save %s", dir);
		return NULL;
	}
	image_add_lock(image, take_fd(&hold));
	image->in_user_folder = !ours;
	return save_apply(save, image, err) ? take_ptr(&image) : NULL;
}

static char *find_prepared(const struct store *store, const char *name)
{
	AUTO(free) char *entry =
		name[0] == '/' ? xstrdup(name) : xasprintf("%s/images/%s", store->cache, name);

	return recipe_owns_entry(store, entry) ? take_ptr(&entry) : NULL;
}

static struct image *refuse_path(const char *path, struct err *err)
{
	struct stat st;

	if (stat(path, &st) < 0) {
		err_set(err, ERR_NO_SUCH_IMAGE, "there is no save at %s", path);
	} else if (S_ISDIR(st.st_mode)) {
		err_set(err, ERR_INVALID, "%s is not a save: it has no " SAVE_MANIFEST, path);
	} else {
		err_set(err, ERR_INVALID, "%s is a file, and a save is a folder", path);
		err_hint(err, "add it first with `esq image import`");
	}
	return NULL;
}

static struct image *find_image(const struct store *store, const char *name, struct err *err)
{
	if (!name)
		return base_open(store, DEFAULT_IMAGE, store_arch(store), err);
	if (!image_may_be_path(store, name))
		return open_base(store, name, err);

	AUTO(free) char *base_name = base_name_of_entry(store, name);

	if (base_name)
		return base_open(store, base_name, base_arch_of_entry(store, base_name, name), err);
	if (skip_prefix(name, store->state) && pin_exists(name))
		return pin_open(name, err);

	AUTO(free) char *dir = find_prepared(store, name);

	if (!dir && *name)
		dir = save_find(name);
	if (dir)
		return open_save(store, dir, err);
	if (strchr(name, '/'))
		return refuse_path(name, err);

	struct image *image = open_base(store, name, err);

	if (!image && err->kind == ERR_NOT_FOUND && !base_is_builtin(name) && path_exists(name)) {
		*err = (struct err){ 0 };
		return refuse_path(name, err);
	}
	return image;
}

struct image *image_open(const struct store *store, const char *name, struct err *err)
{
	AUTO(image_close) struct image *image = find_image(store, name, err);

	if (!image || !image_check_arch(store, image->label, image->arch, err))
		return NULL;
	if (store->base_version && image->base.wheel_version &&
	    !streq(store->base_version, image->base.wheel_version))
		report_warning("--base-version has no effect: %s names its own release, %s",
			       image->label, image->base.wheel_version);
	return take_ptr(&image);
}

bool image_add_layer(struct image *image, const char *path, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if (!qcow2_inspect(fd, &image->disk_bytes, err))
		return err_wrap(err, "%s", path);
	strlist_add(&image->layers, path);
	return true;
}

void image_add_lock(struct image *image, int hold)
{
	image->holds = xreallocarray(image->holds, image->hold_count + 1, sizeof(int));
	image->holds[image->hold_count++] = hold;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	for (size_t i = 0; i < image->hold_count; i++)
		close(image->holds[i]);
	free(image->holds);
	free(image->base.name);
	free(image->base.distribution);
	free(image->base.disk_sha256);
	free(image->base.wheel_version);
	strlist_release(&image->base.wheels);
	free(image->dir);
	free(image->label);
	free(image->id);
	free(image->kernel);
	free(image->initrd);
	strlist_release(&image->layers);
	strlist_release(&image->env);
	free(image);
}
