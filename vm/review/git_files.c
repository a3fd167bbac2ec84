/* git apply refuses a path in .git, so a repository's changed settings and hooks go in a tar file.
 */
#include "image/unpack.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/text.h"
#include "vm/review/session.h"

bool is_git_file_to_keep(const struct change *change)
{
	const char *path = change->path;

	/* git makes an index and its sample hooks again. */
	return change_is_pending(change) && change_needs_data(change) && is_in_git_dir(path) &&
	       hold_for_path(path, false) != HOLD_GIT_DATA && !streq(path_name(path), "index") &&
	       !has_suffix(path, ".sample");
}

static bool add_member(struct archive *writer, const struct change *change)
{
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
	AUTO(free) char *target =
		S_ISLNK(change->new_mode) ? xstrndup(change->data, change->size) : NULL;

	archive_entry_set_pathname(entry, change->path);
	archive_entry_set_mode(entry, change->new_mode);
	archive_entry_set_symlink(entry, target);
	archive_entry_set_size(entry, target ? 0 : (int64_t)change->size);
	return archive_write_header(writer, entry) == ARCHIVE_OK &&
	       (target || archive_write_data(writer, change->data, change->size) >= 0);
}

static bool write_from(const struct changes *changes, size_t first, int fd, struct err *err)
{
	AUTO(archive_write_free) struct archive *writer = archive_write_new();

	/* This format takes a name's bytes as they are. */
	archive_write_set_format_gnutar(writer);

	bool written = archive_write_open_fd(writer, fd) == ARCHIVE_OK;

	for (size_t i = first; written && i < changes->count; i++)
		written = !is_git_file_to_keep(&changes->items[i]) ||
			  add_member(writer, &changes->items[i]);
	return (written && archive_write_close(writer) == ARCHIVE_OK) ||
	       err_sys(err, archive_errno(writer) > 0 ? archive_errno(writer) : EIO,
		       "cannot store the changed files of .git");
}

bool review_write_git_files(const struct review *review, int fd, struct err *err)
{
	for (size_t i = 0; i < review->changes.count; i++)
		if (is_git_file_to_keep(&review->changes.items[i]))
			return lazy_load(LAZY_ARCHIVE, err) &&
			       write_from(&review->changes, i, fd, err);
	return true;
}
