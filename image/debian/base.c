#include "image/debian/base.h"

#include "image/debian/index.h"
#include "image/fetch/download.h"
#include "image/unpack.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define MAX_RELEASE (4 * MIB)
#define MAX_INDEX (256 * MIB)
#define READ_SIZE (256 * KIB)

static char *fetch_file(const char *below, const struct debian_file *file, const char *scratch,
			struct err *err)
{
	AUTO(free) char *url = path_join(below, file->path);
	AUTO(free) char *path = path_join(scratch, file->hash.hex);
	const struct download download = { url, .size = file->size, .sha256 = file->hash.hex };

	return download_file(&download, path, err) ? take_ptr(&path) : NULL;
}

static bool fetch_index(const char *mirror, const struct arch *arch, const char *scratch,
			struct buf *index, struct err *err)
{
	AUTO(free) char *suite = xasprintf("%s/dists/" DEBIAN_SUITE, mirror);
	AUTO(free) char *url = path_join(suite, "InRelease");
	AUTO(free) char *name = xasprintf("main/binary-%s/Packages.xz", arch->image_name);
	AUTO(buf_release) struct buf release = { 0 };
	AUTO(buf_release) struct buf packed = { 0 };
	AUTO(debian_files_release) struct debian_files files = { 0 };

	if (!download_page(&(struct download){ url }, MAX_RELEASE, &release, NULL, err) ||
	    !debian_release_find(buf_str(&release), name, &files, err))
		return false;

	AUTO(free) char *path = fetch_file(suite, &files.items[0], scratch, err);

	return path && read_file(path, MAX_INDEX, &packed, err) &&
	       unpack_bytes(packed.data, packed.len, MAX_INDEX, index, name, err);
}

/* A .deb is an ar archive with a tar archive of the package's files in it. */
static bool extract_content(const char *deb, const char *name, const char *to, struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = unpack_reader(err);
	struct archive_entry *entry;
	uint64_t room = GIB;

	if (!reader)
		return false;
	archive_read_support_format_ar(reader);
	if (archive_read_open_filename(reader, deb, READ_SIZE) != ARCHIVE_OK)
		return unpack_error(reader, name, err);
	while (archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
		const char *member = archive_entry_pathname(entry);

		if (member && skip_prefix(member, "data.tar"))
			return unpack_to_file(reader, to, 0600, &room, name, err);
	}
	return unpack_error(reader, name, err);
}

bool debian_base_fetch(const char *mirror, const struct arch *arch, const char *scratch,
		       struct rootfs *rootfs, struct strlist *packages, struct err *err)
{
	AUTO(buf_release) struct buf index = { 0 };
	AUTO(debian_files_release) struct debian_files files = { 0 };

	if (!fetch_index(mirror, arch, scratch, &index, err) ||
	    !debian_choose_base(index.data, &files, err))
		return false;
	report_note("downloading the %zu packages of Debian's base system", files.count);
	for (size_t i = 0; i < files.count; i++) {
		const struct debian_file *file = &files.items[i];
		AUTO(free) char *deb = fetch_file(mirror, file, scratch, err);
		AUTO(free) char *content = xasprintf("%s/%zu.tar", scratch, i);

		if (!deb || !extract_content(deb, file->path, content, err) ||
		    !fdlist_open(&rootfs->archives, STRINGS(content), err))
			return false;
		strlist_add(packages, file->package);
	}
	return true;
}
