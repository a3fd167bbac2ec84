#include "agent/trust/folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "agent/small_files.h"
#include "agent/trust/stores.h"
#include "util/clock.h"
#include "util/strlist.h"

/* This odd limit on files tells our copies from any other mount. */
#define FILE_LIMIT 65521
#define MEMORY_OPTIONS "mode=755,size=64m,nr_inodes=65521"
#define DEPTH_LIMIT 16
#define TEMPORARY ".esq-new"
#define CLONE_TREE 1 /* OPEN_TREE_CLONE */

static const char *const folders[] = { SYSTEM_STORE, LOCAL_CERTIFICATES };

static int open_folder(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool list_names(int folder, bool with_links, struct strlist *names)
{
	int fd = open_folder(folder, ".");
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    (with_links || entry->d_type != DT_LNK))
			strlist_add(names, entry->d_name);
	return dir && closedir(dir) == 0;
}

/* A name in a folder, with a file's content or a symlink's target. Its mode is 0 if it is absent.
 */
struct entry {
	struct stat st;
	struct buf content;
};

static void auto_entry_release(struct entry *entry)
{
	buf_release(&entry->content);
}

static bool read_entry(int folder, const char *name, struct entry *entry)
{
	if (folder < 0 || fstatat(folder, name, &entry->st, AT_SYMLINK_NOFOLLOW) < 0)
		return folder < 0 || errno == ENOENT;
	if (S_ISREG(entry->st.st_mode) && !read_whole(folder, name, &entry->content)) {
		entry->st.st_mode = 0;
		return errno == ENOENT;
	}
	if (!S_ISLNK(entry->st.st_mode))
		return true;

	ssize_t len = readlinkat(folder, name, buf_reserve(&entry->content, PATH_MAX), PATH_MAX);

	buf_commit(&entry->content, (size_t)MAX(len, 0));
	return len >= 0;
}

static void leave_out_proxy_ca(struct entry *entry)
{
	if (S_ISLNK(entry->st.st_mode)
		    ? strstr(entry->content.data, CA_FILE_NAME) != NULL
		    : stores_remove_proxy_ca(&entry->content) && !entry->content.len)
		entry->st.st_mode = 0;
}

static bool are_same(const struct entry *a, const struct entry *b)
{
	return a->st.st_mode == b->st.st_mode && a->st.st_uid == b->st.st_uid &&
	       a->st.st_gid == b->st.st_gid && a->content.len == b->content.len &&
	       memcmp(buf_str(&a->content), buf_str(&b->content), a->content.len) == 0;
}

static bool write_entry(int folder, const char *name, const struct entry *entry)
{
	const struct stat *st = &entry->st;

	unlinkat(folder, TEMPORARY, 0);
	if (S_ISLNK(st->st_mode)) {
		if (symlinkat(entry->content.data, folder, TEMPORARY) < 0)
			return false;
	} else {
		AUTO(close) int fd =
			openat(folder, TEMPORARY, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		ssize_t len = write(fd, buf_str(&entry->content), entry->content.len);

		if (len != (ssize_t)entry->content.len || fchmod(fd, st->st_mode) < 0 ||
		    futimens(fd, (struct timespec[]){ st->st_atim, st->st_mtim }) < 0)
			return false;
	}
	return fchownat(folder, TEMPORARY, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) == 0 &&
	       renameat(folder, TEMPORARY, folder, name) == 0;
}

static bool mirror(int from, int to, int depth);

static bool mirror_name(int from, int to, const char *name, int depth)
{
	AUTO(entry_release) struct entry wanted = { 0 };
	AUTO(entry_release) struct entry found = { 0 };

	if (!read_entry(from, name, &wanted) || !read_entry(to, name, &found))
		return false;
	if (!are_same(&wanted, &found))
		leave_out_proxy_ca(&wanted);

	mode_t kind = wanted.st.st_mode & S_IFMT, old_kind = found.st.st_mode & S_IFMT;

	if (old_kind && old_kind != kind) {
		AUTO(close) int old = open_folder(to, name);

		if ((old >= 0 && !mirror(-1, old, depth + 1)) ||
		    unlinkat(to, name, old >= 0 ? AT_REMOVEDIR : 0) < 0)
			return false;
	}
	if (kind == S_IFREG || kind == S_IFLNK)
		return are_same(&wanted, &found) || write_entry(to, name, &wanted);
	if (kind != S_IFDIR)
		return true;
	mkdirat(to, name, 0700);

	AUTO(close) int source = open_folder(from, name);
	AUTO(close) int target = open_folder(to, name);

	if (!are_same(&wanted, &found) && (fchown(target, wanted.st.st_uid, wanted.st.st_gid) < 0 ||
					   fchmod(target, wanted.st.st_mode) < 0))
		return false;
	return source >= 0 && mirror(source, target, depth + 1);
}

/* Makes one folder like another, where -1 is an empty one. It writes only what differs. */
static bool mirror(int from, int to, int depth)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(strlist_release) struct strlist old_names = { 0 };
	struct stat st;
	int error = 0;

	errno = ELOOP;
	if (depth > DEPTH_LIMIT || (from >= 0 && !list_names(from, true, &names)) ||
	    !list_names(to, true, &old_names))
		return false;
	for (size_t i = 0; i < old_names.count; i++)
		if (fstatat(from, old_names.items[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
			strlist_add(&names, old_names.items[i]);
	for (size_t i = 0; i < names.count; i++)
		if (!mirror_name(from, to, names.items[i], depth))
			error = errno ? errno : ENOSPC;
	errno = error;
	return !error;
}

bool folders_in_memory(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == TMPFS_MAGIC && fs.f_files == FILE_LIMIT;
}

static void move_to_memory(const char *path)
{
	AUTO(free) char *inside = xasprintf("%s/", path);

	make_parents(inside);

	AUTO(free) char *real = realpath(path, NULL);
	AUTO(close) int disk = open_folder(AT_FDCWD, path);
	struct statfs fs;

	if (!real || strcmp(real, path) != 0 || fstatfs(disk, &fs) < 0 ||
	    fs.f_type != EXT4_SUPER_MAGIC ||
	    mount("esq-certificates", path, "tmpfs", MS_NOSUID | MS_NODEV, MEMORY_OPTIONS) < 0)
		return;

	AUTO(close) int memory = open_folder(AT_FDCWD, path);

	/* Or half a copy might be written back. */
	flock(memory, LOCK_EX);
	if (!mirror(disk, memory, 0))
		umount2(path, MNT_DETACH);
}

void folders_move_to_memory(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		move_to_memory(folders[i]);
}

/* A copy of a mount has nothing mounted on it, such as a folder of the host's. */
static int open_bare(const char *mount_point)
{
	return (int)syscall(SYS_open_tree, AT_FDCWD, mount_point, CLONE_TREE | O_CLOEXEC);
}

static bool write_back(const char *path)
{
	if (!folders_in_memory(path))
		return true;

	AUTO(close) int root = open_bare("/");
	AUTO(close) int disk = open_folder(root, path + 1);
	AUTO(close) int bare = open_bare(path);
	AUTO(close) int memory = open_folder(bare, ".");
	bool done = flock(memory, LOCK_EX) == 0 &&
		    (!folders_in_memory(path) || (disk >= 0 && mirror(memory, disk, 0)));

	/* A child of the agent may share the descriptor for a moment. */
	flock(memory, LOCK_UN);
	return done;
}

bool folders_write_back(void)
{
	bool done = true;

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		done &= write_back(folders[i]);
	return done;
}

/* A number that changes with anything at or below the name. */
static uint64_t sum_of_changes(int parent, const char *name, int depth)
{
	AUTO(close) int folder = open_folder(parent, name);
	AUTO(strlist_release) struct strlist names = { 0 };
	struct stat st = { 0 };

	fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW);

	uint64_t sum = (uint64_t)(st.st_ctim.tv_sec * NS_PER_S + st.st_ctim.tv_nsec + st.st_size);

	if (folder >= 0 && depth < DEPTH_LIMIT)
		list_names(folder, false, &names);
	for (size_t i = 0; i < names.count; i++)
		sum += sum_of_changes(folder, names.items[i], depth + 1);
	return sum;
}

bool folders_write_back_if_changed(void)
{
	static uint64_t written;
	uint64_t sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO(close) int bare = folders_in_memory(folders[i]) ? open_bare(folders[i]) : -1;

		sum += bare < 0 ? 0 : sum_of_changes(bare, ".", 0);
	}
	if (sum != written && !folders_write_back())
		return false;
	written = sum;
	return true;
}
