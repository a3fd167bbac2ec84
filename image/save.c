#include "image/save.h"

#include <inttypes.h>

#include "image/base.h"
#include "image/quicksand/published.h"
#include "util/files.h"
#include "util/json.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"

#define MAX_MANIFEST MIB
#define MAX_LAYERS 64
#define LAYER_SUFFIX ".qcow2"

static const char *const search_dirs[] = { SAVE_FOLDER, "~/" SAVE_FOLDER };

static char *save_at(const char *path)
{
	struct err ignored = { 0 };
	AUTO(free) char *dir = path_absolute(path, &ignored);
	AUTO(free) char *manifest = dir ? path_join(dir, SAVE_MANIFEST) : NULL;

	return manifest && path_exists(manifest) ? realpath(dir, NULL) : NULL;
}

char *save_find(const char *name)
{
	char *found = save_at(name);

	for (size_t i = 0; !found && name[0] != '/' && i < ARRAY_SIZE(search_dirs); i++) {
		AUTO(free) char *path = path_join(search_dirs[i], name);

		found = save_at(path);
	}
	return found;
}

void save_list(struct strlist *dirs)
{
	for (size_t i = 0; i < ARRAY_SIZE(search_dirs); i++) {
		struct err ignored = { 0 };
		AUTO(free) char *parent = path_absolute(search_dirs[i], &ignored);
		AUTO(strlist_release) struct strlist entries = { 0 };

		if (parent)
			store_list(parent, &entries, &ignored);
		for (size_t j = 0; j < entries.count; j++) {
			AUTO(free) char *dir = save_at(entries.items[j]);

			if (dir && !strlist_contains(dirs, dir))
				strlist_add(dirs, dir);
		}
	}
}

void save_free(struct save *save)
{
	if (!save)
		return;
	free(save->dir);
	free(save->base_name);
	strlist_release(&save->layers);
	free(save->base_sha256);
	free(save->base_version);
	free(save->id);
	free(save->label);
	free(save);
}

static bool read_version(const cJSON *manifest, struct err *err)
{
	int64_t version;

	if (!json_int(json_get(manifest, "version"), 0, JSON_MAX_INT, &version))
		return err_set(err, ERR_INVALID, "its manifest has no version");
	if (version == SAVE_FORMAT)
		return true;
	err_set(err, ERR_INVALID, "it has format %" PRId64 ", and esq reads format %d", version,
		SAVE_FORMAT);
	return err_hint(err, version > SAVE_FORMAT ? "upgrade esq"
						   : "save it again with a newer Quicksand");
}

static bool read_manifest(struct save *save, struct err *err)
{
	AUTO(free) char *path = path_join(save->dir, SAVE_MANIFEST);
	struct stat st;

	if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
		return err_set(err, ERR_INVALID, "its manifest is not a plain file");

	AUTO(cJSON_Delete) cJSON *manifest = json_read_file(path, MAX_MANIFEST, err);

	if (!manifest || !read_version(manifest, err))
		return false;

	/* Quicksand puts its host's CPU at the top even if it ran the guest on another. */
	const cJSON *forced = json_get(json_get(manifest, "config"), "arch");
	const cJSON *arch = json_string(forced) ? forced : json_get(manifest, "arch");
	const cJSON *ours = json_get(manifest, "esq");

	save->base_name = json_dup_string(json_get(json_get(manifest, "config"), "image"));
	if (!save->base_name || !base_name_is_valid(save->base_name))
		return err_set(err, ERR_INVALID,
			       "its manifest's config.image is not an image's name");
	if (!arch || cJSON_IsNull(arch))
		save->arch = arch_host();
	else if (json_string(arch))
		save->arch = arch_find(json_string(arch));
	if (!save->arch)
		return err_set(err, ERR_INVALID, "its manifest's arch is neither x86_64 nor arm64");
	save->base_sha256 = json_dup_string(json_get(ours, "baseSha256"));
	save->base_version = json_dup_string(json_get(ours, "baseVersion"));
	save->id = json_dup_string(json_get(ours, "id"));
	save->label = json_dup_string(json_get(ours, "label"));
	save->says_init = cJSON_IsBool(json_get(ours, "ownInit"));
	save->own_init = cJSON_IsTrue(json_get(ours, "ownInit"));
	return true;
}

/* By number, since 10.qcow2 lies over 9.qcow2. */
static int compare_layers(const void *a, const void *b)
{
	const char *left = *(const char *const *)a, *right = *(const char *const *)b;
	unsigned long long left_number = strtoull(left, NULL, 10);
	unsigned long long right_number = strtoull(right, NULL, 10);

	if (left_number != right_number)
		return left_number < right_number ? -1 : 1;
	return strcmp(left, right);
}

/* A symlink could put any of the user's disks into a stranger's guest. */
static bool check_type(const char *path, mode_t type, struct err *err)
{
	struct stat st;

	if (lstat(path, &st) < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if ((st.st_mode & S_IFMT) != type)
		return err_set(err, ERR_INVALID, "%s is a symlink or a special file", path);
	return true;
}

static bool read_layers(struct save *save, struct err *err)
{
	AUTO(free) char *dir = path_join(save->dir, SAVE_LAYERS);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!check_type(dir, S_IFDIR, err) || !list_dir(dir, &names, err))
		return false;
	if (names.count)
		qsort(names.items, names.count, sizeof(*names.items), compare_layers);
	for (size_t i = 0; i < names.count; i++) {
		/* An archive made on a Mac adds a ._NAME to each file. */
		if (names.items[i][0] == '.' || !has_suffix(names.items[i], LAYER_SUFFIX))
			continue;
		if (save->layers.count == MAX_LAYERS)
			return err_set(err, ERR_INVALID, "it has more than %d layers", MAX_LAYERS);
		strlist_add_owned(&save->layers, path_join(dir, names.items[i]));
		if (!check_type(save->layers.items[save->layers.count - 1], S_IFREG, err))
			return false;
	}
	return save->layers.count || err_set(err, ERR_INVALID, "it has no layer in overlays/");
}

struct save *save_read(const char *dir, struct err *err)
{
	AUTO(save_free) struct save *save = xcalloc(1, sizeof(*save));

	save->dir = xstrdup(dir);
	if (read_manifest(save, err) && read_layers(save, err))
		return take_ptr(&save);
	err_wrap(err, "cannot load the save %s", dir);
	return NULL;
}

bool save_is_over_import(const struct save *save)
{
	return !base_is_builtin(save->base_name) ||
	       (save->base_sha256 && !save->base_version && !base_is_reserved(save->base_name));
}

bool save_would_load(const struct image *image, const struct store *store, struct err *err)
{
	const struct save save = { .base_name = image->base.name,
				   .base_sha256 = image->base.disk_sha256,
				   .base_version = image->base.wheel_version };

	if (!save_is_over_import(&save))
		return true;

	AUTO(free) char *found = base_find_build(store, save.base_name, save.base_sha256);

	if (found)
		return true;
	err_set(err, ERR_CONFLICT,
		"a save would not load, since this host does not have its base image '%s'",
		save.base_name);
	return err_hint(err, "keep the sandbox with `esq export`, or first bring that image here "
			     "with `esq image export` and `esq image import`");
}

char *save_choose_base(const struct save *save, const struct store *store)
{
	if (save_is_over_import(save)) {
		char *found = save->base_sha256
				      ? base_find_build(store, save->base_name, save->base_sha256)
				      : NULL;

		return found ? found : xstrdup(save->base_name);
	}

	/* With a version, so that no imported image of that name is taken for it. */
	const char *version = save->base_version && wheel_version_is_valid(save->base_version)
				      ? save->base_version
				      : store->base_version;

	return xasprintf("%s@%s", save->base_name,
			 version ? version : published_find(save->base_name)->releases[0]);
}

bool save_read_uuid(const struct save *save, struct fs_uuid *uuid)
{
	for (size_t i = 0; i < save->layers.count; i++)
		if (fs_uuid_read(save->layers.items[i], uuid))
			return true;
	return false;
}

/* Quicksand records nothing of its base, but each build has a file system with its own UUID. */
static bool fits_base(const struct save *save, const struct image *base)
{
	struct fs_uuid of_save, of_base;

	if (save->base_sha256)
		return streq(save->base_sha256, base->base.disk_sha256);
	if (save_read_uuid(save, &of_save) && fs_uuid_read(base->layers.items[0], &of_base))
		return memcmp(&of_save, &of_base, sizeof(of_save)) == 0;
	report_warning("cannot tell which build of '%s' %s was made over", save->base_name,
		       save->dir);
	return true;
}

static bool check_base(const struct save *save, const struct image *base, struct err *err)
{
	if (save->arch != base->arch)
		return err_set(err, ERR_INVALID, "it is for %s, and '%s' here is for %s",
			       save->arch->name, save->base_name, base->arch->name);
	if (fits_base(save, base))
		return true;
	err_set(err, ERR_CONFLICT, "it was made over another build of '%s', and would be corrupt",
		save->base_name);
	if (save_is_over_import(save) || !base->base.wheel_version)
		return err_hint(err, "each import is a new build: move the original here with "
				     "`esq image export` and `esq image import`");
	if (save->base_sha256)
		return err_hint(err, "its base's disk has the SHA-256 %.64s", save->base_sha256);
	return err_hint(err,
			"esq tried release %s; give --base-version with the one that "
			"`pip show %s` names where the save was made",
			base->base.wheel_version, published_find(save->base_name)->package);
}

/* A warm snapshot is keyed by this, and one taken over other content would corrupt the guest. */
/* A prepared image never changes, so its id alone follows it through a copy of the cache. */
static bool add_stamp(const struct save *save, const char *layer, bool may_change,
		      struct buf *stamp, struct err *err)
{
	struct stat st;

	if (stat(layer, &st) < 0)
		return err_sys(err, errno, "cannot read %s", layer);

	struct timespec changed = os_stat_mtime(&st);

	buf_printf(stamp, " %jd ", (intmax_t)st.st_size);
	if (may_change || !save->id)
		buf_printf(stamp, "%jd.%ld ", (intmax_t)changed.tv_sec, changed.tv_nsec);
	if (save->id)
		buf_add_str(stamp, save->id);
	else
		buf_printf(stamp, "%ju %jd %s", (uintmax_t)st.st_ino, (intmax_t)st.st_ctime, layer);
	return true;
}

static void replace(char **field, const char *value)
{
	free(*field);
	*field = xstrdup(value);
}

static bool add_layers(const struct save *save, struct image *image, struct err *err)
{
	AUTO(buf_release) struct buf stamp = { 0 };

	buf_add_str(&stamp, image->id);
	for (size_t i = 0; i < save->layers.count; i++) {
		const char *layer = save->layers.items[i];

		if (!image_add_layer(image, layer, err) ||
		    !add_stamp(save, layer, image->in_user_folder, &stamp, err))
			return false;
	}
	replace(&image->id, short_digest(stamp.data, stamp.len).text);
	return true;
}

bool save_apply(const struct save *save, struct image *base, struct err *err)
{
	if (!add_layers(save, base, err) || !check_base(save, base, err))
		return err_wrap(err, "cannot load the save %s", save->dir);
	replace(&base->label, save->label ? save->label : path_name(save->dir));
	replace(&base->dir, save->dir);
	if (save->says_init)
		base->own_init = save->own_init;
	return true;
}
