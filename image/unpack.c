#include "image/unpack.h"

#include <fcntl.h>

#include "util/files.h"
#include "util/lazy.h"
#include "util/text.h"

#define CHUNK_SIZE (256 * KIB)

/* A libarchive that was built without one of these would run a program from PATH in its place. */
static const struct filter {
	const char *name, *magic;
	int (*support)(struct archive *reader);
} filters[] = {
	{ "gzip", "\x1f\x8b", archive_read_support_filter_gzip },
	{ "bzip2", "BZh", archive_read_support_filter_bzip2 },
	{ "xz", "\xfd\x37zXZ", archive_read_support_filter_xz },
	{ "zstd", "\x28\xb5\x2f\xfd", archive_read_support_filter_zstd },
};

/* It warns of that only once the filter is added, so ask another reader. */
static bool is_built_in(const struct filter *filter)
{
	AUTO(archive_read_free) struct archive *probe = archive_read_new();

	return probe && filter->support(probe) == ARCHIVE_OK;
}

bool unpack_knows(const void *start, size_t len, const char *what, struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
		const struct filter *filter = &filters[i];
		size_t size = strlen(filter->magic);

		if (len < size || memcmp(start, filter->magic, size) != 0 || is_built_in(filter))
			continue;
		err_set(err, ERR_FAILED, "cannot read %s: this host's libarchive lacks %s", what,
			filter->name);
		return err_hint(err, "install a libarchive that was built with %s", filter->name);
	}
	return true;
}

struct archive *unpack_reader(struct err *err)
{
	if (!lazy_load(LAZY_ARCHIVE, err))
		return NULL;

	struct archive *reader = archive_read_new();

	if (!reader) {
		err_sys(err, ENOMEM, "cannot start libarchive");
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(filters); i++)
		if (is_built_in(&filters[i]))
			filters[i].support(reader);
	return reader;
}

bool unpack_error(struct archive *reader, const char *what, struct err *err)
{
	const char *reason = archive_error_string(reader);

	return err_set(err, ERR_INVALID, "cannot read %s: %s", what,
		       reason && *reason ? reason : "it is damaged");
}

static bool too_large(const char *what, uint64_t max_bytes, struct err *err)
{
	return err_set(err, ERR_INVALID, "%s unpacks to more than %s", what,
		       format_size(max_bytes).text);
}

bool unpack_member(struct archive *reader, size_t max_bytes, struct buf *out, const char *what,
		   struct err *err)
{
	const size_t step = 64 * KIB;

	for (size_t total = 0; total <= max_bytes;) {
		la_ssize_t got = archive_read_data(reader, buf_reserve(out, step), step);

		if (got < 0)
			return unpack_error(reader, what, err);
		buf_commit(out, (size_t)got);
		if (got == 0)
			return true;
		total += (size_t)got;
	}
	return too_large(what, max_bytes, err);
}

bool unpack_bytes(const void *data, size_t len, size_t max_bytes, struct buf *out, const char *what,
		  struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = unpack_reader(err);
	struct archive_entry *entry;

	if (!reader || !unpack_knows(data, len, what, err))
		return false;
	archive_read_support_format_raw(reader);
	if (archive_read_open_memory(reader, data, len) != ARCHIVE_OK ||
	    archive_read_next_header(reader, &entry) != ARCHIVE_OK)
		return unpack_error(reader, what, err);
	return unpack_member(reader, max_bytes, out, what, err);
}

bool path_climbs(const char *path)
{
	while (*path) {
		size_t len = strcspn(path, "/");

		if (len == 2 && path[0] == '.' && path[1] == '.')
			return true;
		path += len + (path[len] == '/');
	}
	return false;
}

bool unpack_to_file(struct archive *reader, const char *path, mode_t mode, uint64_t *room,
		    const char *what, struct err *err)
{
	AUTO(free) char *parent = path_parent(path);

	if (!make_dirs(parent, err))
		return false;

	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	AUTO(free) char *chunk = xmalloc(CHUNK_SIZE);
	la_ssize_t got;

	if (fd < 0)
		return err_sys(err, errno, "cannot create %s", path);
	while ((got = archive_read_data(reader, chunk, CHUNK_SIZE)) > 0) {
		if ((uint64_t)got > *room)
			return err_set(err, ERR_INVALID, "%s unpacks to more than it may", what);
		*room -= (uint64_t)got;
		if (!write_all(fd, chunk, (size_t)got))
			return err_sys(err, errno, "cannot write %s", path);
	}
	if (got < 0)
		return unpack_error(reader, what, err);
	if (close(take_fd(&fd)) < 0)
		return err_sys(err, errno, "cannot write %s", path);
	return true;
}

static bool check_member(struct archive_entry *entry, const char *zip, struct err *err)
{
	const char *name = archive_entry_pathname(entry);
	mode_t type = archive_entry_filetype(entry);

	if (!name)
		return err_set(err, ERR_INVALID, "%s has a member with an unreadable name", zip);
	if (name[0] == '/' || path_climbs(name))
		return err_set(err, ERR_INVALID, "%s has a member that escapes it: %s", zip, name);
	if (type != AE_IFREG && type != AE_IFDIR)
		return err_set(err, ERR_INVALID, "%s has a member that is not a plain file: %s",
			       zip, name);
	return true;
}

bool unpack_zip(const char *zip, const char *prefix, const char *dir, uint64_t max_bytes,
		struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = unpack_reader(err);
	struct archive_entry *entry;
	uint64_t room = max_bytes;
	int status;

	if (!reader)
		return false;
	/* Only the central directory has the modes. */
	archive_read_support_format_zip_seekable(reader);
	if (archive_read_open_filename(reader, zip, CHUNK_SIZE) != ARCHIVE_OK)
		return unpack_error(reader, zip, err);
	while ((status = archive_read_next_header(reader, &entry)) == ARCHIVE_OK) {
		if (!check_member(entry, zip, err))
			return false;

		const char *name = skip_prefix(archive_entry_pathname(entry), prefix);

		if (!name || archive_entry_filetype(entry) != AE_IFREG)
			continue;
		if ((uint64_t)archive_entry_size(entry) > room)
			return too_large(zip, max_bytes, err);

		AUTO(free) char *path = xasprintf("%s/%s", dir, name);
		mode_t mode = archive_entry_perm(entry) & 0100 ? 0755 : 0644;

		if (!unpack_to_file(reader, path, mode, &room, zip, err))
			return false;
	}
	return status == ARCHIVE_EOF || unpack_error(reader, zip, err);
}
