#include "image/export.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "image/base.h"
#include "image/save.h"
#include "image/sha256.h"
#include "image/unpack.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/report.h"
#include "util/text.h"

#define CHUNK_SIZE (256 * KIB)

struct export
{
	struct strlist paths, members; /* each file here, and in the archive */
	struct archive *writer;
	uint64_t done, total;
};

static void add_file(struct export *export, const char *prefix, const char *dir, const char *name)
{
	strlist_add_owned(&export->paths, path_join(dir, name));
	strlist_printf(&export->members, "%s%s", prefix, name);
}

static void choose_files(struct export *export, const struct image *image)
{
	AUTO(free) char *base_dir = path_parent(image->layers.items[0]);
	size_t first = image->base.layer_count, saved = image->layers.count - first;

	if (saved)
		add_file(export, EXPORT_SAVE, image->dir, SAVE_MANIFEST);
	/* With leading zeros in a long chain, since Quicksand sorts the names as text. */
	for (size_t i = 0; i < saved; i++) {
		strlist_add(&export->paths, image->layers.items[first + i]);
		strlist_printf(&export->members, EXPORT_SAVE SAVE_LAYERS "/%0*zu.qcow2",
			       saved > 10 ? 2 : 1, i);
	}
	if (saved && image->base.wheel_version)
		return;
	add_file(export, EXPORT_BASE, base_dir, BASE_MANIFEST);
	add_file(export, EXPORT_BASE, base_dir, BASE_KERNEL);
	add_file(export, EXPORT_BASE, base_dir, BASE_INITRD);
	for (size_t i = 0; i < first; i++)
		add_file(export, EXPORT_BASE, base_dir, path_name(image->layers.items[i]));
}

static bool make_index(struct export *export, const char *name, struct buf *text, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *index = cJSON_CreateObject();

	json_add_int(index, "version", EXPORT_VERSION);
	json_add_string(index, "name", name);

	cJSON *files = json_add_array(index, "files");

	for (size_t i = 0; i < export->paths.count; i++) {
		cJSON *file = json_add_object(files, NULL);
		struct sha256 hash;
		struct stat st;

		if (stat(export->paths.items[i], &st) < 0)
			return err_sys(err, errno, "cannot read %s", export->paths.items[i]);
		if (!sha256_file(export->paths.items[i], &hash, err))
			return false;
		json_add_string(file, "path", export->members.items[i]);
		json_add_int(file, "size", st.st_size);
		json_add_string(file, "sha256", hash.hex);
		export->total += (uint64_t)st.st_size;
	}
	json_print_indented(text, index);
	return true;
}

static bool write_failed(const struct export *export, struct err *err)
{
	int cause = archive_errno(export->writer);

	return err_sys(err, cause > 0 ? cause : EIO, "cannot write the export");
}

static bool write_header(const struct export *export, const char *name, int64_t size,
			 struct err *err)
{
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, AE_IFREG | 0644);
	archive_entry_set_size(entry, size);
	return archive_write_header(export->writer, entry) == ARCHIVE_OK ||
	       write_failed(export, err);
}

static bool write_data(const struct export *export, const void *data, size_t len, struct err *err)
{
	return archive_write_data(export->writer, data, len) >= 0 || write_failed(export, err);
}

static bool write_member(struct export *export, size_t index, struct err *err)
{
	const char *path = export->paths.items[index];
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(free) char *chunk = xmalloc(CHUNK_SIZE);
	struct stat st;
	ssize_t got;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if (!write_header(export, export->members.items[index], st.st_size, err))
		return false;
	while ((got = read_full(fd, chunk, CHUNK_SIZE)) > 0) {
		if (!write_data(export, chunk, (size_t)got, err))
			return false;
		export->done += (uint64_t)got;
		report_progress("exporting", export->done, export->total);
	}
	return got == 0 || err_sys(err, errno, "cannot read %s", path);
}

static bool write_archive(struct export *export, const struct buf *index, int fd, struct err *err)
{
	AUTO(archive_write_free) struct archive *writer = export->writer = archive_write_new();

	archive_write_set_format_pax_restricted(writer);
	archive_write_add_filter_zstd(writer);
	/* Padding after the compressed data would make zstd's own program complain. */
	archive_write_set_bytes_in_last_block(writer, 1);
	if (archive_write_open_fd(writer, fd) != ARCHIVE_OK)
		return write_failed(export, err);
	if (!write_header(export, EXPORT_INDEX, (int64_t)index->len, err) ||
	    !write_data(export, index->data, index->len, err))
		return false;
	for (size_t i = 0; i < export->paths.count; i++)
		if (!write_member(export, i, err))
			return false;
	return archive_write_close(writer) == ARCHIVE_OK || write_failed(export, err);
}

bool export_write(const struct image *image, const char *name, int fd, struct err *err)
{
	AUTO(buf_release) struct buf index = { 0 };
	struct export export = { 0 };

	choose_files(&export, image);

	bool written = lazy_load(LAZY_ARCHIVE, err) && make_index(&export, name, &index, err) &&
		       write_archive(&export, &index, fd, err);

	report_progress(NULL, 0, 0);
	strlist_release(&export.paths);
	strlist_release(&export.members);
	return written;
}
