/* Takes files out of a stage, with their owners, hard links, devices and extended attributes. */
#include <fcntl.h>
#include <linux/limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "agent/build/tasks.h"
#include "agent/build/work.h"

struct first_name {
	ino_t inode;
	char *path;
};

static bool from_scratch;
static void *first_names;

static bool is_among(const char *path, const char *const *paths)
{
	while (*paths && strcmp(*paths, path) != 0)
		paths++;
	return *paths;
}

/* What esq adds to an image, so that a stage from scratch gives only what was put in it. */
static bool is_added_by_esq(const char *path)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	struct stat st;

	if (is_among(path, STRINGS(BUILD_DIR, "/lost+found")))
		return true;
	if (!from_scratch || lstat(path, &st) < 0)
		return false;
	if (is_among(path, STRINGS("/lib/modules", "/etc/hosts", "/etc/resolv.conf")))
		return true;
	if (!S_ISDIR(st.st_mode) ||
	    !is_among(path, STRINGS("/dev", "/etc", "/home", "/lib", "/mnt", "/proc", "/root",
				    "/run", "/sys", "/tmp")))
		return false;
	work_list(path, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *below = xasprintf("%s/%s", path, names.items[i]);

		if (!is_added_by_esq(below))
			return false;
	}
	return true;
}

static int compare_inodes(const void *a, const void *b)
{
	const struct first_name *left = a, *right = b;

	return (left->inode > right->inode) - (left->inode < right->inode);
}

static void link_to_first_name(struct pack_member *member, ino_t inode)
{
	struct first_name *name = xmalloc(sizeof(*name));

	*name = (struct first_name){ inode, xstrdup(member->path) };

	struct first_name **first = tsearch(name, &first_names, compare_inodes);

	if (!first || *first == name)
		return;
	member->record.type = UNPACK_HARD_LINK;
	buf_add_str(&member->link, (*first)->path);
	free(name->path);
	free(name);
}

static void add_xattrs(struct buf *out, const char *path)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t len = llistxattr(path, names, sizeof(names));

	for (const char *name = names; name - names < len; name += strlen(name) + 1) {
		ssize_t size = lgetxattr(path, name, value, sizeof(value));
		const struct unpack_xattr xattr = { (uint32_t)strlen(name), (uint32_t)size };

		work_check(size, "read an extended attribute of", path);
		buf_add(out, &xattr, sizeof(xattr));
		buf_add(out, name, xattr.name_len + 1);
		buf_add(out, value, xattr.value_len);
	}
}

static void refine(struct pack_member *member, const char *real, const struct stat *st)
{
	struct unpack_record *record = &member->record;

	record->uid = st->st_uid;
	record->gid = st->st_gid;
	record->major = major(st->st_rdev);
	record->minor = minor(st->st_rdev);
	add_xattrs(&member->xattrs, real);
	if (is_added_by_esq(real))
		record->type = UNPACK_END;
	else if (S_ISREG(st->st_mode) && st->st_nlink > 1)
		link_to_first_name(member, st->st_ino);
	else if (S_ISCHR(st->st_mode))
		record->type = UNPACK_CHAR_DEVICE;
	else if (S_ISBLK(st->st_mode))
		record->type = UNPACK_BLOCK_DEVICE;
	else if (S_ISFIFO(st->st_mode))
		record->type = UNPACK_FIFO;
}

static bool write_out(const void *data, size_t len, void *stream)
{
	return fwrite(data, 1, len, stream) == len;
}

static bool pack_source(struct packer *packer, const char *source, bool parents)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (parents)
		return pack_with_parents(packer, source);

	bool packed = source_find(packer->root, source, &paths, packer->failure);

	for (size_t i = 0; packed && i < paths.count; i++)
		packed = pack_path(packer, paths.items[i]);
	return packed;
}

static bool is_exclusion(const char *word)
{
	return *word == '!' || *word == ' ';
}

int build_pack_task(int argc, char **argv)
{
	static char output[128 * KIB];

	if (argc < 2)
		return 1;
	work_enter_disk();
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	from_scratch = strchr(argv[1], 's');

	AUTO(source_root_release) struct source_root root = { open("/", O_RDONLY | O_CLOEXEC),
							      SIZE_MAX };
	AUTO(strlist_release) struct strlist excluded = { 0 };
	AUTO(buf_release) struct buf failure = { 0 };
	struct packer packer = { &root, &excluded, write_out, NULL, refine, stdout, 0, &failure };
	bool packed = true;

	for (int i = 2; i < argc; i++)
		if (is_exclusion(argv[i]))
			strlist_add(&excluded, argv[i]);
	for (int i = 2; packed && i < argc; i++)
		packed = is_exclusion(argv[i]) ||
			 pack_source(&packer, argv[i], strchr(argv[1], 'p'));
	fputs(buf_str(&failure), stderr);
	return !(packed && pack_end(&packer) && fflush(stdout) == 0);
}
