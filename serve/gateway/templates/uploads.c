#include "serve/gateway/templates/uploads.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>

#include "image/store.h"
#include "image/tar_folder.h"
#include "image/tar_member.h"
#include "mux/pack/source.h"
#include "serve/gateway/capacity.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

#define PARTIAL ".partial-"
#define SHOWN "the uploaded archive"

struct upload {
	char *dir, *path, *partial;
	int fd;
	uint64_t bytes;
};

struct aged_upload {
	const char *path;
	struct stat st;
};

struct totals {
	uint64_t files, bytes;
};

char *upload_path(const char *folder, const char *hash)
{
	return xasprintf("%s/uploads/%s", folder, hash);
}

bool upload_exists(const char *folder, const char *hash)
{
	AUTO(free) char *path = upload_path(folder, hash);

	return utimensat(AT_FDCWD, path, NULL, 0) == 0;
}

struct upload *upload_begin(const char *folder, const char *hash, struct err *err)
{
	struct upload *upload = xcalloc(1, sizeof(*upload));

	upload->path = upload_path(folder, hash);
	upload->dir = path_parent(upload->path);
	upload->partial = xasprintf("%s/" PARTIAL "%08x%08x", upload->dir, randombytes_random(),
				    randombytes_random());
	upload->fd = make_dirs(upload->dir, err) ? create_file(upload->partial, err) : -1;
	if (upload->fd >= 0)
		return upload;
	upload_free(upload);
	return NULL;
}

bool upload_write(struct upload *upload, const void *data, size_t len, struct err *err)
{
	if ((upload->bytes += len) > UPLOAD_MAX_BYTES)
		return err_set(err, ERR_INVALID, "the files of one COPY take %s at most",
			       format_size(UPLOAD_MAX_BYTES).text);
	return capacity_check_disk(err) &&
	       (write_all(upload->fd, data, len) || err_sys(err, errno, "cannot keep the upload"));
}

static int newest_first(const void *a, const void *b)
{
	const struct aged_upload *left = a, *right = b;

	return (left->st.st_mtime < right->st.st_mtime) - (left->st.st_mtime > right->st.st_mtime);
}

static void make_room(const struct upload *upload)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	uint64_t bytes = upload->bytes;

	store_list(upload->dir, &paths, &(struct err){ 0 });

	AUTO(free) struct aged_upload *all = xcalloc(paths.count + 1, sizeof(*all));

	for (size_t i = 0; i < paths.count; i++)
		stat(all[i].path = paths.items[i], &all[i].st);
	qsort(all, paths.count, sizeof(*all), newest_first);
	for (size_t i = 0; i < paths.count; i++)
		if (*path_name(all[i].path) != '.' &&
		    ((bytes += (uint64_t)all[i].st.st_size) > UPLOADS_MAX_BYTES ||
		     i + 1 >= UPLOADS_MAX))
			unlink(all[i].path);
}

bool upload_finish(struct upload *upload, struct err *err)
{
	make_room(upload);
	return (os_sync(upload->fd) && rename(upload->partial, upload->path) == 0) ||
	       err_sys(err, errno, "cannot keep the upload");
}

void upload_free(void *context)
{
	struct upload *upload = context;

	close_fd(&upload->fd);
	unlink(upload->partial);
	free(upload->dir);
	free(upload->path);
	free(upload->partial);
	free(upload);
}

void uploads_sweep(const char *folder)
{
	AUTO(free) char *dir = path_join(folder, "uploads");
	AUTO(strlist_release) struct strlist paths = { 0 };

	list_dir_paths(dir, PARTIAL, &paths, &(struct err){ 0 });
	for (size_t i = 0; i < paths.count; i++)
		unlink(paths.items[i]);
}

static const char *hash_of(const cJSON *step)
{
	return streq(json_string(json_get(step, "type")), "COPY")
		       ? json_string(json_get(step, "filesHash"))
		       : NULL;
}

bool uploads_reserve(const char *folder, const cJSON *steps, const char *work, struct err *err)
{
	const cJSON *step;

	if (!make_dirs(work, err))
		return false;
	cJSON_ArrayForEach(step, steps) {
		const char *hash = hash_of(step);
		AUTO(free) char *from = hash ? upload_path(folder, hash) : NULL;
		AUTO(free) char *to = hash ? path_join(work, hash) : NULL;

		if (!hash || path_exists(to))
			continue;
		if (!upload_exists(folder, hash))
			return err_set(err, ERR_INVALID,
				       "the files with the hash %s are not uploaded", hash);
		if (!store_share_file(from, to, err))
			return false;
	}
	return true;
}

/* Before a byte is written. Each directory on a path counts, since it may have to be made. */
static bool measure(int fd, struct totals *totals, struct upload_shape *shape, struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = tar_open_file(fd, SHOWN, err);
	AUTO(tar_member_release) struct tar_member member = { 0 };
	AUTO(buf_release) struct buf previous = { 0 };

	for (size_t count = 0; reader && tar_next(reader, SHOWN, NULL, &member, err); count++) {
		const char *path = buf_str(&member.path);
		size_t same = 0;

		if (member.record.type == UNPACK_END)
			return true;
		shape->is_lone_file = !count && member.record.type == UNPACK_FILE;
		while (same < previous.len && path[same] == previous.data[same])
			same++;
		for (totals->files++; path[same]; same++)
			totals->files += path[same] == '/' && same != previous.len;
		totals->bytes += MIN(member.record.size, UNPACKED_MAX_BYTES + 1);
		if (totals->files > UNPACKED_MAX_FILES || totals->bytes > UNPACKED_MAX_BYTES)
			return err_set(err, ERR_INVALID,
				       "a build copies %d files, or %s of them, at most",
				       UNPACKED_MAX_FILES, format_size(UNPACKED_MAX_BYTES).text);
		buf_swap(&previous, &member.path);
	}
	return false;
}

static bool unpack(const char *archive, const char *dir, struct totals *totals,
		   struct upload_shape *shape, struct err *err)
{
	AUTO(close) int fd = open(archive, O_RDONLY | O_CLOEXEC);
	int64_t skipped = 0;

	if (fd < 0)
		return err_sys(err, errno, "cannot read " SHOWN);
	if (!measure(fd, totals, shape, err) || !make_dirs(dir, err))
		return false;
	lseek(fd, 0, SEEK_SET);
	return tar_to_folder(fd, SHOWN, dir, &skipped, err) &&
	       (!skipped || err_set(err, ERR_INVALID, "COPY takes no device and no named pipe"));
}

/* Whether the upload has the source's path up to the end of the first name with a brace. */
static bool has_braces(const char *dir, const char *source)
{
	AUTO(free) char *rooted = xasprintf("/%s", source);
	AUTO(free) char *path = path_collapse(rooted);
	AUTO(source_root_release) struct source_root root = { open(dir, O_RDONLY | O_CLOEXEC) };
	char *brace = strchr(path, '{');

	if (brace)
		brace[strcspn(brace, "/")] = '\0';

	AUTO(free) char *found = brace ? source_resolve(&root, path) : NULL;

	return found;
}

bool uploads_unpack(const cJSON *steps, const char *work, const char *context,
		    struct upload_shape *shapes, struct err *err)
{
	struct totals totals = { 0 };
	const cJSON *step;
	unsigned number = 0;

	if (!make_dirs(context, err))
		return false;
	cJSON_ArrayForEach(step, steps) {
		AUTO(free) char *dir = xasprintf("%s/%u", context, ++number);
		AUTO(free) char *archive = hash_of(step) ? path_join(work, hash_of(step)) : NULL;

		if (!archive)
			continue;
		if (!unpack(archive, dir, &totals, &shapes[number - 1], err))
			return err_wrap(err, RECIPE_FILE ":%u", number);
		shapes[number - 1].has_braces =
			has_braces(dir, json_string(json_get(step, "args")->child));
	}
	return true;
}
