#include "image/base.h"

#include <ctype.h>
#include <time.h>

#include "image/quicksand/published.h"
#include "image/sha256.h"
#include "util/files.h"
#include "util/text.h"

#define MANIFEST_VERSION 2 /* only for one with several layers, which version 1 would misread */
#define MAX_MANIFEST MIB
#define MAX_NAME 64
#define MAX_LAYERS 256
#define LAYER_HEADER_BYTES (64 * KIB)

bool base_is_builtin(const char *name)
{
	return published_find(name);
}

static bool ends_in_digest(const char *name)
{
	const char *last = strrchr(name, '-') ? strrchr(name, '-') + 1 : name;
	bool is_date = skip_prefix(last, "20") && !last[strspn(last, "0123456789")];

	return strlen(last) == 8 && !last[strspn(last, "0123456789abcdef")] && !is_date;
}

bool base_is_picked_by_esq(const char *name)
{
	AUTO(free) char *stem = xstrdup(name);

	/* A file system may ignore case. */
	for (char *at = stem; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (base_is_builtin(stem))
		return true;

	char *dash = strrchr(stem, '-');

	if (dash && arch_find(dash + 1))
		*dash = '\0';
	return streq(stem, DEBIAN_IMAGE) || ends_in_digest(stem);
}

bool base_is_reserved(const char *name)
{
	return published_find(name) == published_find(DEFAULT_IMAGE);
}

bool base_name_is_valid(const char *name)
{
	size_t len =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	return !name[len] && len <= MAX_NAME && isalnum((unsigned char)name[0]);
}

bool base_check_new_name(const char *name, struct err *err)
{
	if (base_is_reserved(name)) {
		err_set(err, ERR_INVALID, "'%s' is the name of one of Quicksand's images", name);
		return err_hint(err, "choose another name with --name");
	}
	if (base_name_is_valid(name))
		return true;
	err_set(err, ERR_INVALID, "'%s' cannot be an image's name", name);
	return err_hint(err,
			"use up to 64 of A-Z a-z 0-9 . _ -, starting with a letter or a digit");
}

char *base_imported_entry(const struct store *store, const char *name)
{
	return base_name_is_valid(name) ? xasprintf("%s/images/%s", store->state, name) : NULL;
}

bool base_means_published(const struct store *store, const char *name)
{
	if (base_is_reserved(name))
		return true;

	AUTO(free) char *imported = base_imported_entry(store, name);

	return base_is_builtin(name) && !(imported && path_exists(imported));
}

char *base_entry(const struct store *store, const char *name, const struct arch *arch)
{
	struct release release;

	if (!base_means_published(store, name))
		return base_imported_entry(store, name);
	if (!published_choose(store, name, arch, &release, &(struct err){ 0 }))
		return NULL;
	return wheel_entry(store, &release.wheel);
}

const struct arch *base_arch_of_entry(const struct store *store, const char *name, const char *path)
{
	const struct arch *both[] = { arch_host(), arch_other(arch_host()) };

	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		AUTO(free) char *entry = base_entry(store, name, both[i]);

		if (entry && streq(entry, path))
			return both[i];
	}
	return NULL;
}

char *base_name_of_entry(const struct store *store, const char *path)
{
	AUTO(free) char *release = published_release_of_entry(path);

	if (release && base_arch_of_entry(store, release, path)) {
		AUTO(free) char *bare = xstrndup(release, strcspn(release, "@"));

		return base_arch_of_entry(store, bare, path) ? take_ptr(&bare) : take_ptr(&release);
	}
	return base_arch_of_entry(store, path_name(path), path) ? xstrdup(path_name(path)) : NULL;
}

static bool is_build(const char *entry, const char *disk_sha256)
{
	AUTO(image_close) struct image *image = base_read(entry, &(struct err){ 0 });

	return image && streq(image->base.disk_sha256, disk_sha256);
}

char *base_find_build(const struct store *store, const char *likely, const char *disk_sha256)
{
	AUTO(free) char *dir = path_join(store->state, "images");
	AUTO(free) char *first = path_join(dir, likely);
	AUTO(strlist_release) struct strlist entries = { 0 };

	if (is_build(first, disk_sha256))
		return xstrdup(likely);
	store_list(dir, &entries, &(struct err){ 0 });
	for (size_t i = 0; i < entries.count; i++)
		if (is_build(entries.items[i], disk_sha256))
			return xstrdup(path_name(entries.items[i]));
	return NULL;
}

cJSON *base_describe(const struct image *image)
{
	cJSON *manifest = cJSON_CreateObject();

	json_add_int(manifest, "version", image->base.layer_count > 1 ? MANIFEST_VERSION : 1);
	json_add_string(manifest, "id", image->id);
	json_add_string(manifest, "name", image->base.name);
	json_add_string(manifest, "label", image->label);
	json_add_string(manifest, "distribution", image->base.distribution);
	json_add_string(manifest, "arch", image->arch->name);
	json_add_string(manifest, "wheelVersion", image->base.wheel_version);
	json_add_strings(manifest, "wheels", strlist_vector(&image->base.wheels));
	json_add_int(manifest, "baseLayers", (int64_t)image->base.layer_count);
	json_add_bool(manifest, "ownInit", image->own_init);
	json_add_string(manifest, "diskSha256", image->base.disk_sha256);
	json_add_int(manifest, "diskBytes", (int64_t)image->disk_bytes);
	json_add_strings(manifest, "env", strlist_vector(&image->env));
	json_add_string(manifest, "user", image->user);
	json_add_string(manifest, "workingDir", image->workdir);
	json_add_string(manifest, "createdAt", format_time(time(NULL)).text);
	return manifest;
}

char *base_layer_path(const char *dir, size_t index)
{
	return index ? xasprintf("%s/overlay-%zu.qcow2", dir, index) : path_join(dir, BASE_DISK);
}

/* Quicksand rewrites the backing name in an overlay that it has installed, so headers stay out. */
static bool hash_disk(const struct image *image, struct sha256 *hash, struct err *err)
{
	if (!sha256_file(image->layers.items[0], hash, err))
		return false;
	for (size_t i = 1; i < image->layers.count; i++) {
		struct sha256 layer;

		if (!sha256_file_from(image->layers.items[i], LAYER_HEADER_BYTES, &layer, err))
			return false;

		AUTO(free) char *both = xasprintf("%s%s", hash->hex, layer.hex);

		*hash = sha256_bytes(both, strlen(both));
	}
	return true;
}

static bool hash_files(const char *dir, struct image *image, struct err *err)
{
	AUTO(free) char *kernel_path = path_join(dir, BASE_KERNEL);
	AUTO(free) char *initrd_path = path_join(dir, BASE_INITRD);
	struct sha256 kernel, initrd, disk;

	if (!sha256_file(kernel_path, &kernel, err) || !sha256_file(initrd_path, &initrd, err) ||
	    !hash_disk(image, &disk, err))
		return false;

	AUTO(free) char *all = xasprintf("%s%s%s", kernel.hex, initrd.hex, disk.hex);

	image->id = xstrdup(short_digest(all, strlen(all)).text);
	image->base.disk_sha256 = xstrdup(disk.hex);
	return true;
}

bool base_finish(const char *dir, const struct base_description *description, struct err *err)
{
	AUTO(image_close) struct image *image = xcalloc(1, sizeof(*image));
	AUTO(free) char *path = path_join(dir, BASE_MANIFEST);

	image->base.layer_count = MAX(description->layer_count, 1);
	for (size_t i = 0; i < image->base.layer_count; i++) {
		AUTO(free) char *layer = base_layer_path(dir, i);

		if (!image_add_layer(image, layer, err))
			return false;
	}
	if (!hash_files(dir, image, err))
		return false;
	image->base.name = xstrdup(description->name);
	image->base.distribution = xstrdup(description->distribution);
	if (description->wheel_version)
		image->base.wheel_version = xstrdup(description->wheel_version);
	image->label = xstrdup(description->label);
	image->arch = description->arch;
	image->own_init = description->own_init;
	strlist_add_all(&image->env, description->env);
	image->user = description->user ? xstrdup(description->user) : NULL;
	image->workdir = description->workdir ? xstrdup(description->workdir) : NULL;
	strlist_add_all(&image->base.wheels, description->wheels);

	AUTO(cJSON_Delete) cJSON *manifest = base_describe(image);

	return json_write_file(path, manifest, err);
}

static bool read_fields(struct image *image, const cJSON *manifest)
{
	const char *arch = json_string(json_get(manifest, "arch"));
	const cJSON *env = json_get(manifest, "env");
	const cJSON *layers = json_get(manifest, "baseLayers");
	int64_t disk_bytes = 0, layer_count = 1;

	image->label = json_dup_string(json_get(manifest, "label"));
	image->id = json_dup_string(json_get(manifest, "id"));
	image->user = json_dup_string(json_get(manifest, "user"));
	image->workdir = json_dup_string(json_get(manifest, "workingDir"));
	image->arch = arch ? arch_find(arch) : NULL;
	image->base = (struct image_base){
		.name = json_dup_string(json_get(manifest, "name")),
		.distribution = json_dup_string(json_get(manifest, "distribution")),
		.disk_sha256 = json_dup_string(json_get(manifest, "diskSha256")),
		.wheel_version = json_dup_string(json_get(manifest, "wheelVersion")),
	};
	json_int(json_get(manifest, "diskBytes"), 1, JSON_MAX_INT, &disk_bytes);
	image->disk_bytes = (uint64_t)disk_bytes;
	image->own_init = cJSON_IsTrue(json_get(manifest, "ownInit"));
	json_strings(json_get(manifest, "wheels"), &image->base.wheels);
	if (layers && !json_int(layers, 1, MAX_LAYERS, &layer_count))
		return false;
	image->base.layer_count = (size_t)layer_count;
	if ((env && !json_strings(env, &image->env)) ||
	    (image->workdir && image->workdir[0] != '/'))
		return false;
	for (size_t i = 0; i < image->env.count; i++)
		if (!strchr(image->env.items[i], '='))
			return false;

	/* The name and the distribution become part of a prepared image's path. */
	const struct image_base *base = &image->base;

	return image->label && image->id && image->arch && image->disk_bytes && base->disk_sha256 &&
	       base->name && base_name_is_valid(base->name) && base->distribution &&
	       (!*base->distribution || base_name_is_valid(base->distribution));
}

struct image *base_from_description(const cJSON *manifest, const char *path, struct err *err)
{
	AUTO(image_close) struct image *image = xcalloc(1, sizeof(*image));

	if (!store_check_version(manifest, path, MANIFEST_VERSION, err))
		return NULL;
	if (read_fields(image, manifest))
		return take_ptr(&image);
	err_set(err, ERR_INVALID, "%s is damaged", path);
	return NULL;
}

struct image *base_read(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, BASE_MANIFEST);
	AUTO(cJSON_Delete) cJSON *manifest = json_read_file(path, MAX_MANIFEST, err);
	AUTO(image_close) struct image *image =
		manifest ? base_from_description(manifest, path, err) : NULL;

	if (!image)
		return NULL;
	image->dir = xstrdup(dir);
	image->kernel = path_join(dir, BASE_KERNEL);
	image->initrd = path_join(dir, BASE_INITRD);

	bool whole = path_exists(image->kernel) && path_exists(image->initrd);

	for (size_t i = 0; i < image->base.layer_count; i++) {
		strlist_add_owned(&image->layers, base_layer_path(dir, i));
		whole = whole && path_exists(image->layers.items[i]);
	}
	if (whole)
		return take_ptr(&image);
	err_set(err, ERR_INVALID, "%s has lost some of its files", dir);
	return NULL;
}

struct image *base_read_locked(const char *dir, int hold, struct err *err)
{
	struct image *image = base_read(dir, err);

	if (image)
		image_add_lock(image, hold);
	else
		close(hold);
	return image;
}
