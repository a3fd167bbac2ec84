#include "image/tar_folder.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "image/unpack.h"
#include "util/files.h"
#include "util/lazy.h"

#define CHUNK_SIZE (64 * KIB)
#define EXTRACT_FLAGS \
	(ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS | \
	 ARCHIVE_EXTRACT_SECURE_NODOTDOT)

static bool extract(struct archive *reader, struct archive_entry *entry, const char *dir)
{
	const char *name = archive_entry_pathname(entry), *twin = archive_entry_hardlink(entry);
	AUTO(free) char *path = name ? xasprintf("%s/%s", dir, name) : NULL;
	AUTO(free) char *twin_path = twin ? xasprintf("%s/%s", dir, twin) : NULL;

	archive_entry_copy_pathname(entry, path);
	if (twin) {
		archive_entry_copy_hardlink(entry, twin_path);
		/* With a size it would get a mode, even through a symlink that is its twin. */
		archive_entry_set_size(entry, 0);
	}
	archive_entry_set_perm(entry, archive_entry_perm(entry) & (S_ISVTX | 0777));
	return path && archive_read_extract(reader, entry, EXTRACT_FLAGS) == ARCHIVE_OK;
}

static bool is_special(struct archive_entry *entry)
{
	mode_t type = archive_entry_filetype(entry);

	return !archive_entry_hardlink(entry) && type != AE_IFREG && type != AE_IFDIR &&
	       type != AE_IFLNK;
}

/* A member named . takes the place of a folder that is still empty. */
static bool check_top(const char *dir, const char *what, struct err *err)
{
	struct stat st;

	return (lstat(dir, &st) == 0 && S_ISDIR(st.st_mode)) ||
	       err_set(err, ERR_INVALID, "cannot read %s: its top is not a directory", what);
}

bool tar_to_folder(int fd, const char *what, const char *dir, int64_t *skipped, struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = unpack_reader(err);
	AUTO(free) char *real = realpath(dir, NULL); /* a link in it would count as the archive's */
	struct archive_entry *entry;

	if (!reader)
		return false;
	if (!real)
		return err_sys(err, errno, "cannot find %s", dir);
	archive_read_support_format_tar(reader);
	if (archive_read_open_fd(reader, fd, CHUNK_SIZE) != ARCHIVE_OK)
		return unpack_error(reader, what, err);

	/* A warning says that a name is not in our locale, and leaves its bytes as they are. */
	for (int status; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
		if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
			return unpack_error(reader, what, err);
		if (is_special(entry))
			++*skipped;
		else if (!extract(reader, entry, real))
			return unpack_error(reader, what, err);
		if (!check_top(real, what, err))
			return false;
	}

	/* Directories get their modes at the close. */
	archive_read_free(take_ptr(&reader));
	return access(real, R_OK | X_OK) == 0 || chmod(real, S_IRWXU) == 0 ||
	       err_sys(err, errno, "cannot open %s", dir);
}

struct packer {
	struct archive *writer;
	struct err *err;
	char data[CHUNK_SIZE];
};

static bool cannot_write(const struct packer *packer)
{
	return err_sys(packer->err, archive_errno(packer->writer), "cannot write the archive");
}

static bool cannot_read(const struct packer *packer, const char *path)
{
	return err_sys(packer->err, errno, "cannot read the copy of %s", path);
}

static bool pack_content(struct packer *packer, int fd, const char *path)
{
	for (ssize_t len; (len = read_full(fd, packer->data, sizeof(packer->data)));) {
		if (len < 0)
			return cannot_read(packer, path);
		if (archive_write_data(packer->writer, packer->data, (size_t)len) != len)
			return cannot_write(packer);
	}
	return true;
}

static bool pack_children(struct packer *packer, int dir, const char *path);

static bool pack_entry(struct packer *packer, int dir, const char *name, const char *path)
{
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
	char target[PATH_MAX + 1] = "";
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (S_ISLNK(st.st_mode) && readlinkat(dir, name, target, PATH_MAX) < 0))
		return cannot_read(packer, path);
	archive_entry_copy_pathname(entry, path);
	archive_entry_set_mode(entry, st.st_mode);
	archive_entry_set_mtime(entry, st.st_mtime, 0);
	archive_entry_set_size(entry, S_ISREG(st.st_mode) ? st.st_size : 0);
	if (S_ISLNK(st.st_mode))
		archive_entry_copy_symlink(entry, target);
	if (archive_write_header(packer->writer, entry) < ARCHIVE_WARN)
		return cannot_write(packer);
	if (S_ISLNK(st.st_mode))
		return true;
	fchmodat(dir, name, S_IRWXU, 0);

	AUTO(close) int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return cannot_read(packer, path);
	return (S_ISDIR(st.st_mode) ? pack_children : pack_content)(packer, fd, path);
}

static bool pack_children(struct packer *packer, int dir, const char *path)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!read_dir_names(dir, &names))
		return cannot_read(packer, path);
	strlist_sort_unique(&names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *own = xasprintf("%s%s%s", path, *path ? "/" : "", names.items[i]);

		if (!pack_entry(packer, dir, names.items[i], own))
			return false;
	}
	return true;
}

bool tar_from_folder(const char *dir, int fd, struct err *err)
{
	if (!lazy_load(LAZY_ARCHIVE, err))
		return false;

	AUTO(archive_write_free) struct archive *writer = archive_write_new();
	AUTO(free) struct packer *packer = xcalloc(1, sizeof(*packer));
	AUTO(close) int top = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (!writer || top < 0)
		return err_sys(err, errno, "cannot archive %s", dir);
	packer->writer = writer;
	packer->err = err;

	/* Unlike pax, this format takes long names as bytes, whatever their encoding. */
	if (archive_write_set_format_gnutar(writer) != ARCHIVE_OK ||
	    archive_write_open_fd(writer, fd) != ARCHIVE_OK)
		return cannot_write(packer);
	return pack_children(packer, top, "") &&
	       (archive_write_close(writer) == ARCHIVE_OK || cannot_write(packer));
}
