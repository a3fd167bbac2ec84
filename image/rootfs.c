#include "image/rootfs.h"

#include "image/tar_member.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define BLOCK_SIZE 4096
#define MAX_MEMBERS 10000000
#define MAX_DISK_BYTES (1024 * (uint64_t)GIB)
#define MAX_OS_RELEASE (64 * KIB)
#define MAX_MODULE (64 * MIB)
#define WHITEOUT ".wh."
#define OPAQUE_WHITEOUT ".wh..wh..opq"
#define MAX_WHITEOUT_BYTES (256 * MIB)
#define MODULES_NAME "the kernel's modules"

/* What shows where the root is. */
struct layout {
	char *first_top; /* the first part of the first path */
	bool several_tops;
	bool system_at_depth[2];
	bool is_container_archive;
	bool has_own_loader, has_other_loader;
	uint64_t acls;
	size_t whiteout_bytes;
};

void rootfs_release(struct rootfs *rootfs)
{
	for (size_t i = 0; rootfs->whiteouts && i < rootfs->archives.count; i++)
		strlist_release(&rootfs->whiteouts[i]);
	free(rootfs->whiteouts);
	fdlist_close(&rootfs->archives);
	free(rootfs->top);
	free(rootfs->distribution);
	*rootfs = (struct rootfs){ 0 };
}

static bool starts_with_system_folder(const char *path)
{
	static const char *const folders[] = { "/bin", "/sbin", "/usr", "/lib", "/etc", "/nix" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		const char *rest = skip_prefix(path, folders[i]);

		if (rest && (!*rest || *rest == '/'))
			return true;
	}
	return false;
}

static const char *below_top(const char *path)
{
	return path + 1 + strcspn(path + 1, "/");
}

/* Not a cross compiler's, which lies deeper. */
static bool is_in_library_folder(const char *path)
{
	const char *in_usr = skip_prefix(path, "/usr");

	if (in_usr)
		path = in_usr;
	return skip_prefix(path, "/lib/ld-") || skip_prefix(path, "/lib64/ld-");
}

static void note_loader(struct layout *layout, const char *path)
{
	const struct arch *arch = arch_of_loader(path_name(path));

	if (!arch || !(is_in_library_folder(path) ||
		       (!layout->several_tops && is_in_library_folder(below_top(path)))))
		return;
	layout->has_own_loader |= arch == arch_host();
	layout->has_other_loader |= arch != arch_host();
}

static void note_path(struct layout *layout, const char *path)
{
	if (streq(path, "/"))
		return;

	AUTO(free) char *top = xstrndup(path, (size_t)(below_top(path) - path));

	layout->system_at_depth[0] |= starts_with_system_folder(path);
	layout->system_at_depth[1] |= starts_with_system_folder(below_top(path));
	layout->is_container_archive |= streq(path, "/manifest.json") || streq(path, "/oci-layout");
	if (!layout->first_top)
		layout->first_top = take_ptr(&top);
	else if (!streq(top, layout->first_top))
		layout->several_tops = true;
}

static bool is_os_release(const char *path)
{
	return streq(path, "/etc/os-release") || streq(path, "/usr/lib/os-release");
}

static bool read_distribution(struct rootfs *rootfs, struct archive *reader, struct err *err)
{
	static const char key[] = "\nVERSION_ID=";
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_byte(&text, '\n');
	if (!unpack_member(reader, MAX_OS_RELEASE, &text, rootfs->name, err))
		return false;

	const char *value = strstr(text.data, key);

	if (value) {
		value += strlen(key);
		value += strspn(value, "\"'._");
		free(rootfs->distribution);
		rootfs->distribution = xstrndup(
			value, MIN(strspn(value, "0123456789abcdefghijklmnopqrstuvwxyz._"), 32));
	}
	return true;
}

static bool refuse_size(const char *name, struct err *err)
{
	return err_set(err, ERR_INVALID, "%s holds more than %d files or %s", name, MAX_MEMBERS,
		       format_size(MAX_DISK_BYTES).text);
}

static bool survey_member(struct rootfs *rootfs, struct archive *reader,
			  const struct tar_member *member, struct err *err)
{
	const char *path = member->path.data;
	uint64_t size = member->record.size;

	rootfs->members++;
	rootfs->content_bytes += size;
	rootfs->disk_bytes += member->stored_bytes + (member->xattrs.len ? 2 : 1) * BLOCK_SIZE;
	if (rootfs->members > MAX_MEMBERS || rootfs->disk_bytes > MAX_DISK_BYTES)
		return refuse_size(rootfs->name, err);
	if (size && size <= MAX_OS_RELEASE &&
	    (is_os_release(path) || is_os_release(below_top(path))))
		return read_distribution(rootfs, reader, err);
	return true;
}

static bool is_whiteout(const struct rootfs *rootfs, const char *path)
{
	return rootfs->layered && skip_prefix(path_name(path), WHITEOUT);
}

static bool note_whiteout(struct rootfs *rootfs, struct layout *layout, size_t index,
			  const char *path, struct err *err)
{
	const char *hidden = path_name(path) + strlen(WHITEOUT);

	layout->whiteout_bytes += strlen(path) + sizeof(char *);
	if (!*hidden || streq(hidden, ".") || streq(hidden, "..") ||
	    layout->whiteout_bytes > MAX_WHITEOUT_BYTES)
		return err_set(err, ERR_INVALID, "%s has a bad whiteout, or too many: %.300s",
			       rootfs->name, path);
	strlist_add(&rootfs->whiteouts[index], path);
	return true;
}

static bool survey_members(struct rootfs *rootfs, struct layout *layout, size_t index,
			   struct archive *reader, struct err *err)
{
	AUTO(tar_member_release) struct tar_member member = { .end_is_optional = rootfs->layered };

	while (reader && tar_next(reader, rootfs->name, NULL, &member, err)) {
		const char *path = member.path.data;

		if (member.record.type == UNPACK_END)
			return true;
		note_path(layout, path);
		note_loader(layout, path);
		layout->acls += member.has_acl && !member.xattrs.len;
		if (is_whiteout(rootfs, path) ? !note_whiteout(rootfs, layout, index, path, err)
					      : !survey_member(rootfs, reader, &member, err))
			break;
	}
	return false;
}

static bool survey_archive(struct rootfs *rootfs, struct layout *layout, size_t index,
			   struct err *err)
{
	int fd = rootfs->archives.fds[index];
	AUTO(decompressor_release) struct decompressor source = { 0 };

	/* Layers were checked against their digests. */
	if (!rootfs->layered &&
	    !decompressor_open(&source, fd, 2 * MAX_DISK_BYTES, rootfs->name, err))
		return false;

	AUTO(archive_read_free) struct archive *reader =
		source.chunk ? tar_open_compressed(&source, err)
			     : tar_open_file(fd, rootfs->name, err);
	bool read = survey_members(rootfs, layout, index, reader, err);

	if (read)
		decompressor_drain(&source);
	if (source.failed)
		*err = source.failure;
	return read && !source.failed;
}

bool rootfs_survey(struct rootfs *rootfs, struct err *err)
{
	struct layout layout = { 0 };
	bool read = true;

	rootfs->whiteouts = xcalloc(rootfs->archives.count + 1, sizeof(*rootfs->whiteouts));
	for (size_t i = 0; read && i < rootfs->archives.count; i++)
		read = survey_archive(rootfs, &layout, i, err);

	AUTO(free) char *top = layout.first_top;

	if (!read)
		return false;
	if (layout.has_own_loader != layout.has_other_loader)
		rootfs->arch = layout.has_own_loader ? arch_host() : arch_other(arch_host());
	if (layout.acls)
		report_warning("%s has ACLs in a text form, which esq leaves out; "
			       "tar's --xattrs-include='*' keeps them",
			       rootfs->name);
	if (layout.system_at_depth[0] || rootfs->layered)
		return true;
	rootfs->holds_container = layout.is_container_archive;
	if (rootfs->holds_container)
		return true;
	if (layout.system_at_depth[1] && !layout.several_tops) {
		rootfs->top = take_ptr(&top);
		return true;
	}
	err_set(err, ERR_INVALID, "%s is not a root file system: it has no bin, usr, lib or etc",
		rootfs->name);
	return err_hint(err, "make one with: tar -C ROOT --numeric-owner --xattrs -cf FILE .");
}

static bool send_header(const struct tree_sink *sink, const struct tar_member *member,
			struct err *err)
{
	struct unpack_record record = member->record;

	record.path_len = (uint32_t)member->path.len;
	record.link_len = (uint32_t)member->link.len;
	record.xattrs_len = (uint32_t)member->xattrs.len;
	return sink->write(sink->context, &record, sizeof(record), err) &&
	       sink->write(sink->context, buf_str(&member->path), member->path.len, err) &&
	       sink->write(sink->context, buf_str(&member->link), member->link.len, err) &&
	       sink->write(sink->context, buf_str(&member->xattrs), member->xattrs.len, err);
}

static bool send_extent(const struct tree_sink *sink, uint64_t offset, const void *data, size_t len,
			struct err *err)
{
	struct unpack_extent extent = { offset, len };

	return sink->write(sink->context, &extent, sizeof(extent), err) &&
	       sink->write(sink->context, data, len, err);
}

static bool send_member(const struct tree_sink *sink, struct archive *reader, const char *name,
			const struct tar_member *member, struct err *err)
{
	const void *data;
	size_t len;
	la_int64_t offset;
	int status;

	/* tar writes such a link for a file that it was given twice. */
	if (member->record.type == UNPACK_HARD_LINK && streq(member->path.data, member->link.data))
		return true;
	if (!send_header(sink, member, err))
		return false;
	if (member->record.type != UNPACK_FILE)
		return true;
	while ((status = archive_read_data_block(reader, &data, &len, &offset)) == ARCHIVE_OK)
		if (len && !send_extent(sink, (uint64_t)offset, data, len, err))
			return false;
	if (status != ARCHIVE_EOF)
		return unpack_error(reader, name, err);
	return send_extent(sink, 0, "", 0, err);
}

/* They hide only what lower layers have, so they go before the layer's own members. */
static bool send_whiteouts(const struct strlist *paths, const struct tree_sink *sink,
			   struct err *err)
{
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i], *name = path_name(path);
		bool opaque = streq(name, OPAQUE_WHITEOUT);
		AUTO(tar_member_release) struct tar_member member = {
			.record.type = opaque ? UNPACK_EMPTY : UNPACK_REMOVE,
		};

		/* With a final slash, a symlink of that name would be followed. */
		buf_add(&member.path, path, (size_t)MAX(name - path - opaque, 1));
		if (!opaque)
			buf_add_str(&member.path, name + strlen(WHITEOUT));
		if (!send_header(sink, &member, err))
			return false;
	}
	return true;
}

static bool send_archive(const struct rootfs *rootfs, size_t index, uint64_t *done,
			 const struct tree_sink *sink, struct err *err)
{
	AUTO(archive_read_free) struct archive *reader =
		tar_open_file(rootfs->archives.fds[index], rootfs->name, err);
	AUTO(tar_member_release) struct tar_member member = { .end_is_optional = rootfs->layered };

	while (reader && tar_next(reader, rootfs->name, rootfs->top, &member, err)) {
		if (member.record.type == UNPACK_END)
			return true;
		if (!is_whiteout(rootfs, member.path.data) &&
		    !send_member(sink, reader, rootfs->name, &member, err))
			break;
		*done += member.record.size;
		report_progress("unpacking", *done, rootfs->content_bytes);
	}
	return false;
}

bool rootfs_send(const struct rootfs *rootfs, const struct tree_sink *sink, struct err *err)
{
	uint64_t done = 0;
	bool sent = true;

	for (size_t i = 0; sent && i < rootfs->archives.count; i++)
		sent = send_whiteouts(&rootfs->whiteouts[i], sink, err) &&
		       send_archive(rootfs, i, &done, sink, err);
	report_progress(NULL, 0, 0);
	return sent;
}

static void put_before(struct buf *path, const char *top)
{
	AUTO(free) char *below = buf_detach(path);

	buf_printf(path, "%s%s", top, streq(below, "/") ? "" : below);
}

bool rootfs_send_below(int fd, const char *name, const char *top, const struct tree_sink *sink,
		       struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = tar_open_file(fd, name, err);
	AUTO(tar_member_release) struct tar_member member = { 0 };

	for (uint64_t count = 0, bytes = 0; reader && tar_next(reader, name, NULL, &member, err);) {
		if (member.record.type == UNPACK_END)
			return true;
		if (++count > MAX_MEMBERS || (bytes += member.stored_bytes) > MAX_DISK_BYTES)
			return refuse_size(name, err);
		put_before(&member.path, top);
		if (member.record.type == UNPACK_HARD_LINK)
			put_before(&member.link, top);
		if (!send_member(sink, reader, name, &member, err))
			break;
	}
	return false;
}

static bool send_module(const struct tree_sink *sink, struct archive *reader,
			struct tar_member *member, struct err *err)
{
	AUTO(buf_release) struct buf packed = { 0 };
	AUTO(buf_release) struct buf plain = { 0 };

	if (!unpack_member(reader, MAX_MODULE, &packed, MODULES_NAME, err) ||
	    !unpack_bytes(packed.data, packed.len, MAX_MODULE, &plain, member->path.data, err))
		return false;
	buf_truncate(&member->path, member->path.len - strlen(".gz"));
	member->record.size = plain.len;
	if (!send_header(sink, member, err) ||
	    (plain.len && !send_extent(sink, 0, plain.data, plain.len, err)) ||
	    !send_extent(sink, 0, "", 0, err))
		return false;
	buf_add_str(&member->link, strrchr(member->path.data, '/') + 1);
	buf_add_str(&member->path, ".gz");
	member->record.type = UNPACK_SYMLINK;
	return send_header(sink, member, err);
}

bool rootfs_send_modules(const struct buf *tar, const struct tree_sink *sink, struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = tar_open_memory(tar, MODULES_NAME, err);
	AUTO(tar_member_release) struct tar_member member = { 0 };

	while (reader && tar_next(reader, MODULES_NAME, NULL, &member, err)) {
		if (member.record.type == UNPACK_END)
			return true;

		/* Directories appear as needed, and so never replace a symlink of the image's. */
		if (member.record.type == UNPACK_DIRECTORY)
			continue;
		if (member.record.type == UNPACK_FILE && has_suffix(member.path.data, ".ko.gz")
			    ? !send_module(sink, reader, &member, err)
			    : !send_member(sink, reader, MODULES_NAME, &member, err))
			break;
	}
	return false;
}

bool rootfs_send_end(const struct tree_sink *sink, struct err *err)
{
	const struct unpack_record end = { .type = UNPACK_END };

	return sink->write(sink->context, &end, sizeof(end), err);
}
