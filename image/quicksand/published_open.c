/* Making a base image of one of Quicksand's: from its installation or its wheel, over its parent.
 */
#include "image/quicksand/published.h"

#include <ctype.h>
#include <stdio.h>

#include "image/base.h"
#include "image/fs_uuid.h"
#include "image/kernel.h"
#include "image/quicksand/installed.h"
#include "image/save.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

struct job {
	const struct store *store;
	struct release release;
	const struct strlist *given; /* PACKAGE=HASH, from --sha256 */
};

static const struct part {
	const char *file;
	const char *wheel_suffix;
} parts[] = {
	{ BASE_KERNEL, "kernel" },
	{ BASE_INITRD, "initrd" },
	{ BASE_DISK, "qcow2" },
};

static struct image *open_release(struct job *job, struct err *err);

static const struct published *parent_of(const struct published *image)
{
	return image->parent ? published_find(image->parent) : NULL;
}

static char *part_path(const char *dir, const struct release *release, const struct part *part)
{
	return xasprintf("%s/%s-%s-%s.%s", dir, release->image->name, release->image->distribution,
			 release->arch->image_name, part->wheel_suffix);
}

/* A slim wheel has no files, and a fat one those of one CPU. */
static bool has_files(const char *dir, const struct release *release)
{
	if (release->image->parent) {
		AUTO(save_free) struct save *save = save_read(dir, &(struct err){ 0 });

		return save && save->arch == release->arch;
	}
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		AUTO(free) char *path = part_path(dir, release, &parts[i]);

		if (!path_exists(path))
			return false;
	}
	return true;
}

static char *find_installed(const struct release *release, const char *prefix)
{
	AUTO(strlist_release) struct strlist sites = { 0 };

	installed_find(&release->wheel, &sites);
	for (size_t i = 0; i < sites.count; i++) {
		AUTO(free) char *dir = path_join(sites.items[i], prefix);

		if (has_files(dir, release))
			return take_ptr(&dir);
	}
	return NULL;
}

struct assembly {
	const struct release *release;
	const struct image *parent; /* or NULL */
	const char *staging;
	const char *files; /* the wheel's images folder */
	bool installed; /* Quicksand rewrites what it has installed, so that is copied */
	size_t layer_count;
};

static bool take_file(const struct assembly *self, const char *from, const char *to,
		      struct err *err)
{
	if (self->installed)
		return store_copy_file(from, to, err);
	return rename(from, to) == 0 ||
	       err_sys(err, errno, "cannot take %s from its wheel", path_name(from));
}

static bool take_whole_image(struct assembly *self, struct err *err)
{
	AUTO(free) char *kernel = path_join(self->staging, BASE_KERNEL);

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		AUTO(free) char *from = part_path(self->files, self->release, &parts[i]);
		AUTO(free) char *to = path_join(self->staging, parts[i].file);

		if (!take_file(self, from, to, err))
			return false;
	}
	return kernel_unwrap(kernel, err);
}

/* Each build has a file system with its own UUID, and every layer over it repeats that. */
static bool check_parent(const struct assembly *self, const struct save *overlay, struct err *err)
{
	const struct image *parent = self->parent;
	struct fs_uuid above, below;

	if (published_find(overlay->base_name) != parent_of(self->release->image) ||
	    overlay->arch != parent->arch)
		return err_set(err, ERR_FAILED, "it lies over '%s' for %s, not over '%s' for %s",
			       overlay->base_name, overlay->arch->name, parent->base.name,
			       parent->arch->name);
	if (!save_read_uuid(overlay, &above) || !fs_uuid_read(parent->layers.items[0], &below))
		return err_set(err, ERR_FAILED, "cannot tell which build of '%s' it was made over",
			       parent->base.name);
	if (memcmp(&above, &below, sizeof(above)) == 0)
		return true;
	err_set(err, ERR_CONFLICT, "it was not made over %s@%s, and would be corrupt there",
		parent->base.name, parent->base.wheel_version);
	return err_hint(err, "name the release that it was made over: --parent %s@VERSION",
			parent->base.name);
}

static bool share_parent(struct assembly *self, struct err *err)
{
	const struct image *parent = self->parent;
	AUTO(free) char *kernel = path_join(self->staging, BASE_KERNEL);
	AUTO(free) char *initrd = path_join(self->staging, BASE_INITRD);

	for (size_t i = 0; i < parent->layers.count; i++) {
		AUTO(free) char *to = base_layer_path(self->staging, self->layer_count++);

		if (!store_share_file(parent->layers.items[i], to, err))
			return false;
	}
	return store_share_file(parent->kernel, kernel, err) &&
	       store_share_file(parent->initrd, initrd, err);
}

static bool take_overlay(struct assembly *self, struct err *err)
{
	AUTO(save_free) struct save *overlay = save_read(self->files, err);

	if (!overlay || !check_parent(self, overlay, err) || !share_parent(self, err))
		return false;
	for (size_t i = 0; i < overlay->layers.count; i++) {
		AUTO(free) char *to = base_layer_path(self->staging, self->layer_count++);

		if (!take_file(self, overlay->layers.items[i], to, err))
			return false;
	}
	return true;
}

static bool assemble(struct assembly *self, const char *wheel_sha256, struct err *err)
{
	const struct release *release = self->release;
	const struct published *image = release->image;
	AUTO(free) char *label = xasprintf("%s-%s", image->name, image->distribution);
	AUTO(strlist_release) struct strlist wheels = { 0 };

	if (self->parent ? !take_overlay(self, err) : !take_whole_image(self, err))
		return err_wrap(err, "cannot use %s %s", image->package, release->wheel.version);
	if (self->parent)
		strlist_add_all(&wheels, strlist_vector(&self->parent->base.wheels));
	strlist_printf(&wheels, "%s=%s", image->package, wheel_sha256);

	const struct base_description description = {
		.name = image->name,
		.label = label,
		.distribution = image->distribution,
		.arch = release->arch,
		.wheel_version = release->wheel.version,
		.wheels = strlist_vector(&wheels),
		.layer_count = self->layer_count,
		.own_init = image->own_init,
	};

	return base_finish(self->staging, &description, err);
}

static bool build_over(const struct job *job, const struct image *parent, const char *staging,
		       struct err *err)
{
	const struct release *release = &job->release;
	const char *given = strlist_get_env(job->given, release->image->package);
	AUTO(free) char *module = wheel_module(&release->wheel);
	AUTO(free) char *prefix = xasprintf("%s/images/", module);
	/* Only a wheel can be checked against a hash. */
	AUTO(free) char *installed = given ? NULL : find_installed(release, prefix);
	AUTO(free) char *unpacked = path_join(staging, "wheel");
	struct assembly assembly = { release, parent, staging, installed ? installed : unpacked,
				     installed };
	struct wheel_hash hash = { .given = given };

	if (installed) {
		report_note("copying %s %s from %s", release->wheel.package, release->wheel.version,
			    installed);
		return assemble(&assembly, "", err);
	}
	return wheel_unpack_image(job->store, &release->wheel, prefix, unpacked, &hash, err) &&
	       assemble(&assembly, hash.found.hex, err) && remove_tree(unpacked, err) &&
	       wheel_remember(job->store, &release->wheel, &hash, err);
}

static bool build(const char *staging, void *context, struct err *err)
{
	const struct job *job = context;
	struct job below = *job;

	if (!job->release.image->parent)
		return build_over(job, NULL, staging, err);
	if (!published_choose_parent(job->store, &job->release, &below.release, err))
		return false;

	AUTO(image_close) struct image *parent = open_release(&below, err);

	return parent && build_over(job, parent, staging, err);
}

static struct image *open_entry(const char *entry, struct job *job, struct err *err)
{
	int hold = store_ensure(entry, build, job, err);

	if (hold < 0)
		return NULL;

	struct image *image = base_read_locked(entry, hold, err);

	if (image || (err->kind != ERR_INVALID && err->kind != ERR_NOT_FOUND))
		return image;

	/* Cache cleaners delete single files. */
	report_warning("%s; fetching it again", err->message);
	*err = (struct err){ 0 };
	if (!store_remove(entry, true, err))
		return NULL;
	hold = store_ensure(entry, build, job, err);
	return hold < 0 ? NULL : base_read_locked(entry, hold, err);
}

/* Each image from the one asked for down to `checked` has that wheel's files, and so must go. */
static bool hint_at_fetching(const struct job *job, const struct published *checked,
			     const char *given, struct err *err)
{
	AUTO(strlist_release) struct strlist cached = { 0 };
	struct release at = job->release, below;

	for (;; at = below) {
		AUTO(free) char *entry = wheel_entry(job->store, &at.wheel);

		if (path_exists(entry))
			strlist_printf(&cached, "%s@%s", at.image->name, at.wheel.version);
		if (at.image == checked ||
		    !published_choose_parent(job->store, &at, &below, &(struct err){ 0 }))
			break;
	}
	if (at.image == checked && at.wheel.sha256 && !streq(at.wheel.sha256, given))
		return err_hint(err, "esq knows the hash of %s@%s, so check the one that you gave",
				at.image->name, at.wheel.version);

	AUTO(free) char *names = strlist_join(&cached, " ");

	return err_hint(err, "to fetch it anew, first run: esq image rm %s", names);
}

/* What --sha256 asks holds for an image that is in the cache already, too. */
static bool check_given(const struct job *job, const struct image *image, struct err *err)
{
	for (const struct published *at = job->release.image; at; at = parent_of(at)) {
		const char *given = strlist_get_env(job->given, at->package);
		const char *known = strlist_get_env(&image->base.wheels, at->package);

		if (!known && at == job->release.image)
			known = job->release.wheel.sha256;
		if (!given || (known && streq(given, known)))
			continue;
		if (known && *known)
			err_set(err, ERR_INVALID, "the wheel of '%s' had the SHA-256 %s, not %s",
				at->name, known, given);
		else
			err_set(err, ERR_INVALID, "esq did not see the wheel of '%s' to check it",
				at->name);
		return hint_at_fetching(job, at, given, err);
	}
	return true;
}

static struct image *open_release(struct job *job, struct err *err)
{
	AUTO(free) char *entry = wheel_entry(job->store, &job->release.wheel);
	AUTO(image_close) struct image *image = open_entry(entry, job, err);

	return image && check_given(job, image, err) ? take_ptr(&image) : NULL;
}

static bool is_in_chain(const struct published *top, const struct published *image)
{
	while (top && top != image)
		top = parent_of(top);
	return top;
}

/* Each is HASH, for the image itself, or IMAGE=HASH. */
static bool read_hashes(const struct store *store, const struct published *top,
			struct strlist *given, struct err *err)
{
	for (size_t i = 0; i < store->sha256.count; i++) {
		const char *word = store->sha256.items[i], *sign = strchr(word, '=');
		AUTO(free) char *name = xstrndup(word, sign ? (size_t)(sign - word) : 0);
		const struct published *image = sign ? published_find(name) : top;
		AUTO(free) char *hash = xstrdup(sign ? sign + 1 : word);

		for (char *at = hash; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if (!sha256_is_valid(hash))
			return err_set(err, ERR_INVALID,
				       "--sha256 takes 64 hex digits or IMAGE=DIGITS, not '%s'",
				       word);
		if (!is_in_chain(top, image))
			return err_set(err, ERR_INVALID,
				       "--sha256 names '%s', which is no part of '%s'", name,
				       top->name);

		AUTO(free) char *assignment = xasprintf("%s=%s", image->package, hash);

		strlist_put_env(given, assignment);
	}
	return true;
}

static bool check_parents(const struct store *store, const struct published *top, struct err *err)
{
	for (size_t i = 0; i < store->parents.count; i++) {
		const char *word = store->parents.items[i];

		if (!strchr(word, '@') || !is_in_chain(parent_of(top), published_find(word)))
			return err_set(
				err, ERR_INVALID,
				"--parent takes IMAGE@VERSION of an image below '%s', not '%s'",
				top->name, word);
	}
	return true;
}

struct image *published_open(const struct store *store, const struct release *release,
			     struct err *err)
{
	AUTO(strlist_release) struct strlist given = { 0 };
	struct job job = { store, *release, &given };

	if (!read_hashes(store, release->image, &given, err) ||
	    !check_parents(store, release->image, err))
		return NULL;
	return open_release(&job, err);
}
