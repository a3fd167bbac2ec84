/*
 * Importing. Each file is put together under a name that stands for its content, so what a failed
 * try has left there is either right or not yet written, and the part's name tells which.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/statvfs.h>

#include "image/base.h"
#include "image/checkpoint.h"
#include "image/pin.h"
#include "image/portable/manifest.h"
#include "image/portable/parts.h"
#include "image/qcow2.h"
#include "util/fdlist.h"
#include "util/files.h"
#include "util/text.h"

#define ARRIVING "arriving"

struct receiving {
	struct objects *objects;
	cJSON *manifest;
	char *dir;
	struct strlist kinds, paths; /* of the files that are wanted */
	struct fdlist files;
	struct parts parts;
	uint64_t data_bytes; /* what the manifest says that they hold */
	_Atomic uint64_t arrived_bytes;
	const char *const *at_hand;
	bool with_memory;
	struct image *image;
};

static void receiving_release(struct receiving *receiving)
{
	cJSON_Delete(receiving->manifest);
	free(receiving->dir);
	strlist_release(&receiving->kinds);
	strlist_release(&receiving->paths);
	fdlist_close(&receiving->files);
	free(receiving->parts.items);
	image_close(receiving->image);
}
#define auto_receiving_release receiving_release

static void add_parts(struct parts *parts, int fd, const cJSON *file)
{
	struct part *part = parts_add_file(parts, fd, manifest_number(file, "size"));
	const cJSON *name;

	cJSON_ArrayForEach(name, json_get(file, "parts")) {
		if (json_string(name))
			memcpy(part->name.hex, json_string(name), sizeof(part->name.hex));
		part++;
	}
}

static bool check_part(struct part *part, char *content, void *context, struct err *err)
{
	struct part present = *part;

	(void)context;
	return part_read(&present, content, err) &&
	       (streq(present.name.hex, part->name.hex) || err_set(err, ERR_INVALID, "it differs"));
}

/* Returns a descriptor of the file that is at path now, or -1. */
static int link_same(const char *const *candidates, const cJSON *file, const char *path)
{
	for (; candidates && *candidates; candidates++) {
		AUTO(close) int fd = open(*candidates, O_RDONLY | O_CLOEXEC);
		struct parts parts = { 0 };

		if (fd < 0 || lseek(fd, 0, SEEK_END) != (off_t)manifest_number(file, "size"))
			continue;
		add_parts(&parts, fd, file);

		bool is_same = parts_work(&parts, NULL, check_part, NULL, &(struct err){ 0 });

		free(parts.items);
		if (is_same && link(*candidates, path) == 0)
			return take_fd(&fd);
	}
	return -1;
}

static bool add_file(struct receiving *receiving, const cJSON *file, struct err *err)
{
	uint64_t size = manifest_number(file, "size");
	AUTO(buf_release) struct buf content = { 0 };

	buf_printf(&content, "%llu", (unsigned long long)size);
	json_print(&content, json_get(file, "parts"));

	char *path = xasprintf("%s/%zu-%s", receiving->dir, receiving->paths.count,
			       sha256_bytes(content.data, content.len).hex);
	int same = file_kind_named(text_of(file, "kind"))->group == OF_IMAGE
			   ? link_same(receiving->at_hand, file, path)
			   : -1;
	int fd = same >= 0 ? same : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	strlist_add_owned(&receiving->paths, path);
	strlist_add(&receiving->kinds, text_of(file, "kind"));
	if (fd < 0)
		return err_sys(err, errno, "cannot create %s", path);
	fdlist_add(&receiving->files, fd);
	if (same >= 0)
		return true;
	if (ftruncate(fd, (off_t)size) < 0)
		return err_sys(err, errno, "cannot write %s", path);
	receiving->data_bytes += manifest_number(file, "dataBytes");
	add_parts(&receiving->parts, fd, file);
	return true;
}

static bool check_room(const struct receiving *receiving, struct err *err)
{
	uint64_t needed = receiving->data_bytes;
	struct statvfs disk;

	needed -= MIN(needed, tree_size(receiving->dir));
	if (statvfs(receiving->dir, &disk) < 0 || !disk.f_blocks ||
	    needed <= (uint64_t)disk.f_bavail * disk.f_frsize)
		return true;
	err_set(err, ERR_DISK_FULL, "the import needs %s more in %s, which has %s free",
		format_size(needed).text, receiving->dir,
		format_size((uint64_t)disk.f_bavail * disk.f_frsize).text);
	return err_hint(err, "make room there, and try again");
}

static bool prepare_files(struct receiving *receiving, struct err *err)
{
	AUTO(strlist_release) struct strlist found = { 0 };
	const cJSON *file;

	if (!make_dirs(receiving->dir, err) || !list_dir_paths(receiving->dir, "", &found, err))
		return false;
	cJSON_ArrayForEach(file, json_get(receiving->manifest, "files"))
		if ((receiving->with_memory ||
		     file_kind_named(text_of(file, "kind"))->group != OF_MEMORY) &&
		    !add_file(receiving, file, err))
			return false;
	for (size_t i = 0; i < found.count; i++)
		if (!strlist_contains(&receiving->paths, found.items[i]) &&
		    !remove_tree(found.items[i], err))
			return false;
	return check_room(receiving, err);
}

static bool receive_part(struct part *part, char *content, void *context, struct err *err)
{
	struct receiving *receiving = context;
	struct part present = *part;

	if (!*part->name.hex)
		return true;
	if (!part_read(&present, content, err))
		return false;

	bool is_there = streq(present.name.hex, part->name.hex);

	if (is_there)
		part->data_bytes = present.data_bytes;
	else if (!part_fetch(receiving->objects, part, content, err))
		return false;

	/* One small part, named over and over, could fill any disk. */
	uint64_t before = atomic_fetch_add(&receiving->arrived_bytes, part->data_bytes);

	if (before + part->data_bytes > receiving->data_bytes)
		return err_set(err, ERR_INVALID, "the export holds more than its manifest says");
	return is_there ||
	       (present.data_bytes
			? pwrite_all(part->fd, content, part->len, (off_t)part->offset)
			: pwrite_sparse(part->fd, content, part->len, (off_t)part->offset)) ||
	       err_sys(err, errno, "cannot write to %s", receiving->dir);
}

/* Warm snapshots and build steps are shared by an image's id, so the manifest has no say in it. */
static bool assemble_image(struct receiving *receiving, struct err *err)
{
	struct image *image = receiving->image =
		base_from_description(json_get(receiving->manifest, "image"), "its image", err);
	AUTO(buf_release) struct buf identity = { 0 };

	if (!image)
		return false;
	buf_printf(&identity, "imported %s", image->arch->name);
	for (size_t i = 0; i < receiving->paths.count; i++) {
		const char *kind = receiving->kinds.items[i], *path = receiving->paths.items[i];

		if (file_kind_named(kind)->group != OF_IMAGE)
			continue;
		buf_printf(&identity, " %s%s", kind, strchr(path_name(path), '-'));
		if (streq(kind, "kernel"))
			image->kernel = xstrdup(path);
		else if (streq(kind, "initrd"))
			image->initrd = xstrdup(path);
		else if (!image_add_layer(image, path, err))
			return false;
	}
	free(image->id);
	image->id = xstrdup(short_digest(identity.data, identity.len).text);
	return image->base.layer_count <= image->layers.count ||
	       err_set(err, ERR_INVALID, "its image lacks layers");
}

static bool check_layers(const struct receiving *receiving, struct err *err)
{
	for (size_t i = 0; i < receiving->files.count; i++)
		if (streq(receiving->kinds.items[i], "layer") &&
		    !qcow2_inspect(receiving->files.fds[i], &(uint64_t){ 0 }, err))
			return false;
	return true;
}

static bool build_checkpoint(const char *staging, void *context, struct err *err)
{
	const struct receiving *receiving = context;
	size_t layers = 0, page_files = 0;
	uint64_t bytes = 0;

	for (size_t i = 0; i < receiving->paths.count; i++) {
		const struct file_kind *kind = file_kind_named(receiving->kinds.items[i]);

		if (kind->group == OF_IMAGE)
			continue;

		AUTO(free) char *path =
			streq(kind->name, "layer")
				? xasprintf("%s/%s%010zu.qcow2", staging, kind->file, ++layers)
			: streq(kind->name, "pages")
				? xasprintf("%s/%s%02zu", staging, kind->file, page_files++)
				: path_join(staging, kind->file);

		if (!store_share_file(receiving->paths.items[i], path, err))
			return false;
		bytes += tree_size(path);
	}
	return checkpoint_finish(
		staging, NULL, bytes, receiving->image->id,
		receiving->with_memory
			? cJSON_Duplicate(json_get(receiving->manifest, "machine"), true)
			: cJSON_CreateNull(),
		err);
}

static bool fill_home(struct receiving *receiving, const char *home, struct err *err)
{
	AUTO(free) char *pin = pinned_image_dir(home);
	AUTO(free) char *disk = disk_dir(home);
	AUTO(free) char *dir = checkpoint_dir(home, PORTABLE_TAG, err);

	if (!store_remove(disk, true, err) || !store_remove(dir, true, err) ||
	    !store_remove(pin, true, err) || !pin_create(receiving->image, pin, err))
		return false;
	if (!manifest_has(receiving->manifest, OF_DISK))
		return true;

	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		store_replace(dir, build_checkpoint, receiving, err)
			? checkpoint_open(home, PORTABLE_TAG, err)
			: NULL;

	return checkpoint && checkpoint_revert_disk(checkpoint, home, err);
}

cJSON *portable_import(struct objects *objects, const struct portable_import *request,
		       struct portable_totals *totals, struct err *err)
{
	AUTO(receiving_release) struct receiving receiving = {
		objects,
		portable_describe(objects, request->label, err),
		path_join(request->home, ARRIVING),
		.at_hand = request->at_hand,
	};

	if (!receiving.manifest)
		return NULL;
	receiving.with_memory = !request->disk_only && manifest_has(receiving.manifest, OF_MEMORY);
	if (!prepare_files(&receiving, err) ||
	    !parts_work(&receiving.parts, "importing", receive_part, &receiving, err))
		return NULL;
	if (!assemble_image(&receiving, err) || !check_layers(&receiving, err)) {
		err_wrap(err, "cannot use the export '%s' in %s", request->label,
			 objects_location(objects));
		return NULL;
	}
	if (!fill_home(&receiving, request->home, err) ||
	    (!request->keeps_download && !remove_tree(receiving.dir, err)))
		return NULL;
	if (totals)
		*totals = parts_total(&receiving.parts);
	return take_ptr(&receiving.manifest);
}
