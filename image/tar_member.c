#include "image/tar_member.h"

#include "util/text.h"

#define READ_SIZE (256 * KIB)
#define TAR_BLOCK 512
#define MAX_NAME_PART 255
#define MAX_FILE_SIZE ((la_int64_t)1 << 43)

static struct archive *opened(struct archive *reader, int status, const char *name, struct err *err)
{
	if (status == ARCHIVE_OK)
		return reader;
	unpack_error(reader, name, err);
	err_hint(err, "esq reads tar archives: plain, or compressed with gzip, bzip2, xz or zstd");
	archive_read_free(reader);
	return NULL;
}

/* Replaces the error if the fault is not the file's. */
static void blame_library(int fd, const char *name, struct err *err)
{
	struct err lack = { 0 };
	char start[8];
	ssize_t len = pread(fd, start, sizeof(start), 0);

	if (len > 0 && !unpack_knows(start, (size_t)len, name, &lack))
		*err = lack;
}

struct archive *tar_open_file(int fd, const char *name, struct err *err)
{
	if (lseek(fd, 0, SEEK_SET) < 0) {
		err_sys(err, errno, "cannot read %s", name);
		return NULL;
	}

	struct archive *reader = unpack_reader(err);

	if (!reader)
		return NULL;
	archive_read_support_format_tar(reader);
	reader = opened(reader, archive_read_open_fd(reader, fd, READ_SIZE), name, err);
	if (!reader)
		blame_library(fd, name, err);
	return reader;
}

struct archive *tar_open_compressed(struct decompressor *source, struct err *err)
{
	struct archive *reader = unpack_reader(err);

	if (!reader)
		return NULL;
	archive_read_support_format_tar(reader);
	return opened(reader, archive_read_open(reader, source, NULL, decompressor_read, NULL),
		      source->name, err);
}

struct archive *tar_open_memory(const struct buf *data, const char *name, struct err *err)
{
	struct archive *reader = unpack_reader(err);

	if (!reader)
		return NULL;
	archive_read_support_format_tar(reader);
	return opened(reader, archive_read_open_memory(reader, buf_str(data), data->len), name,
		      err);
}

void tar_member_release(struct tar_member *member)
{
	buf_release(&member->path);
	buf_release(&member->link);
	buf_release(&member->xattrs);
}

/* Returns what is wrong with the path, or NULL. */
static const char *clean_path(const char *path, const char *top, struct buf *out)
{
	if (path_climbs(path))
		return "escapes it";
	for (size_t len; *path; path += len + (path[len] == '/')) {
		len = strcspn(path, "/");
		if (len > MAX_NAME_PART || out->len + len >= UNPACK_MAX_PATH)
			return "has too long a name";
		if (len > 1 || (len == 1 && path[0] != '.'))
			buf_printf(out, "/%.*s", (int)len, path);
	}

	const char *below = top ? skip_prefix(buf_str(out), top) : NULL;

	if (below && (!*below || *below == '/'))
		buf_consume(out, strlen(top));
	if (!out->len)
		buf_add_byte(out, '/');
	return NULL;
}

static enum unpack_type type_of(struct archive_entry *entry)
{
	if (archive_entry_hardlink(entry))
		return UNPACK_HARD_LINK;
	switch (archive_entry_filetype(entry)) {
	case AE_IFDIR:
		return UNPACK_DIRECTORY;
	case AE_IFLNK:
		return UNPACK_SYMLINK;
	case AE_IFCHR:
		return UNPACK_CHAR_DEVICE;
	case AE_IFBLK:
		return UNPACK_BLOCK_DEVICE;
	case AE_IFIFO:
		return UNPACK_FIFO;
	default:
		return UNPACK_FILE;
	}
}

static const char *read_xattrs(struct archive_entry *entry, struct buf *out)
{
	const char *name;
	const void *value;
	size_t size;

	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
		struct unpack_xattr xattr = { (uint32_t)strlen(name), (uint32_t)size };

		if (out->len + sizeof(xattr) + xattr.name_len + size >= UNPACK_MAX_XATTRS)
			return "has too many extended attributes";
		buf_add(out, &xattr, sizeof(xattr));
		buf_add(out, name, xattr.name_len + 1);
		if (size)
			buf_add(out, value, size);
	}
	return NULL;
}

static const char *read_link(struct archive_entry *entry, const char *top,
			     struct tar_member *member)
{
	if (member->record.type == UNPACK_HARD_LINK)
		return clean_path(archive_entry_hardlink(entry), top, &member->link);
	if (member->record.type != UNPACK_SYMLINK)
		return NULL;

	const char *target = archive_entry_symlink(entry);

	if (!target || !*target || strlen(target) > UNPACK_MAX_PATH)
		return "is a symlink with no usable target";
	buf_add_str(&member->link, target);
	return NULL;
}

static const char *read_numbers(struct archive_entry *entry, struct unpack_record *record)
{
	la_int64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
	la_int64_t size = record->type == UNPACK_FILE ? archive_entry_size(entry) : 0;

	if (uid < 0 || uid >= UINT32_MAX || gid < 0 || gid >= UINT32_MAX)
		return "has an owner that Linux cannot store";
	if (size < 0 || size > MAX_FILE_SIZE)
		return "is too large";
	record->size = (uint64_t)size;
	record->uid = (uint32_t)uid;
	record->gid = (uint32_t)gid;
	record->permissions = archive_entry_perm(entry) & 07777;
	record->mtime = archive_entry_mtime(entry);
	record->mtime_ns = (uint32_t)archive_entry_mtime_nsec(entry);
	record->major = (uint32_t)archive_entry_rdevmajor(entry);
	record->minor = (uint32_t)archive_entry_rdevminor(entry);
	return NULL;
}

static uint64_t stored_bytes(struct archive_entry *entry, uint64_t size)
{
	la_int64_t offset, len;
	uint64_t total = 0;

	if (!archive_entry_sparse_reset(entry))
		return size;
	while (total < size && archive_entry_sparse_next(entry, &offset, &len) == ARCHIVE_OK)
		total += (uint64_t)len;
	return MIN(total, size);
}

/* Returns what is wrong with the member, or NULL. */
static const char *read_member(struct archive_entry *entry, const char *top,
			       struct tar_member *member)
{
	const char *fault = clean_path(archive_entry_pathname(entry), top, &member->path);

	member->record.type = type_of(entry);
	if (!fault)
		fault = read_link(entry, top, member);
	if (!fault)
		fault = read_numbers(entry, &member->record);
	if (!fault)
		fault = read_xattrs(entry, &member->xattrs);
	member->stored_bytes = stored_bytes(entry, member->record.size);
	member->has_acl = archive_entry_acl_types(entry) != 0;
	return fault;
}

/* Else a plain archive that was cut between two members would pass for a whole one. */
static bool check_end_mark(struct archive *reader, const char *name, struct err *err)
{
	if (archive_filter_bytes(reader, 0) - archive_read_header_position(reader) >= TAR_BLOCK)
		return true;
	return err_set(err, ERR_INVALID, "cannot read %s: it is cut short", name);
}

bool tar_next(struct archive *reader, const char *name, const char *top, struct tar_member *member,
	      struct err *err)
{
	struct archive_entry *entry;
	int status = archive_read_next_header(reader, &entry);

	member->record = (struct unpack_record){ .type = UNPACK_END };
	buf_truncate(&member->path, 0);
	buf_truncate(&member->link, 0);
	buf_truncate(&member->xattrs, 0);
	if (status == ARCHIVE_EOF)
		return member->end_is_optional || check_end_mark(reader, name, err);

	/*
	 * In the C locale a non-ASCII name gives a warning and its own bytes. A UTF-8 locale would
	 * end the warning, but libarchive would then normalise the name.
	 */
	if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(entry))
		return unpack_error(reader, name, err);

	const char *fault = read_member(entry, top, member);

	if (fault)
		return err_set(err, ERR_INVALID, "%s has a member that %s: %.300s", name, fault,
			       archive_entry_pathname(entry));
	return true;
}

bool tar_starts_with(int fd, const char *path)
{
	struct err ignored = { 0 };
	AUTO(archive_read_free) struct archive *reader = tar_open_file(fd, "", &ignored);
	AUTO(tar_member_release) struct tar_member member = { 0 };

	return reader && tar_next(reader, "", NULL, &member, &ignored) &&
	       streq(buf_str(&member.path), path);
}
