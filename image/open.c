/* Finding the image that a name or a path stands for, of whichever kind. */
#include <sys/stat.h>

#include "image/base.h"
#include "image/pin.h"
#include "image/quicksand/published.h"
#include "image/recipe.h"
#include "image/save.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define SBX_IMAGES "/.smolvm/images/"

static struct image *refuse_unknown(const char *name, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	published_add_names(&names);

	const char *near = nearest_word(name, strlist_vector(&names));

	err_set(err, ERR_NO_SUCH_IMAGE, "there is no image named '%s'", name);
	if (near && !base_is_builtin(name))
		err_hint(err, "did you mean '%s'? `esq image ls` lists the images here", near);
	else
		err_hint(err, "`esq image ls` lists the images, and `esq image import` adds one");
	return NULL;
}

struct image *base_open_imported(const struct store *store, const char *name, struct err *err)
{
	AUTO(free) char *entry = base_imported_entry(store, name);

	if (store->sha256.count || store->parents.count) {
		err_set(err, ERR_INVALID,
			"--sha256 and --parent are for Quicksand's images, and '%s' is none", name);
		err_hint(err, "a container image takes its hash as NAME@sha256:DIGITS");
		return NULL;
	}
	if (!entry || !path_exists(entry))
		return refuse_unknown(name, err);

	int hold = store_ensure(entry, NULL, NULL, err);
	struct image *image = hold < 0 ? NULL : base_read_locked(entry, hold, err);

	if (!image && !err->hint[0])
		err_hint(err, "import it again with `esq image import --force`");
	return image;
}

struct image *base_open(const struct store *store, const char *name, const struct arch *arch,
			struct err *err)
{
	struct release release;

	if (!base_means_published(store, name))
		return base_open_imported(store, name, err);
	if (!published_choose(store, name, arch, &release, err))
		return NULL;
	return published_open(store, &release, err);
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

		const char *of_sbx = strstr(path, SBX_IMAGES);
		const char *name = of_sbx ? of_sbx + strlen(SBX_IMAGES) : "";
		int len = (int)strcspn(name, "/");

		if (len)
			err_hint(
				err,
				"esq keeps the images that it builds by name: run `esq image build "
				"--name %.*s` once, and write image = \"%.*s\"",
				len, name, len, name);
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
