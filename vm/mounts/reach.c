#include "vm/mounts/reach.h"

#include <dirent.h>
#include <fcntl.h>

#include "util/text.h"
#include "vm/mounts/git_dir.h"
#include "vm/mounts/own.h"

static int stale_if_gone(int error)
{
	return error == ENOENT || error == ENOTDIR || error == ELOOP ? ESTALE : error;
}

static bool git_hides(const struct dir *dir, const char *name)
{
	return dir->top_of && dir->top_of->work_tree &&
	       !git_dir_shows(dir->top_of, &dir->fs->globs, name);
}

struct dir dir_of_share(struct fs *fs, const struct share *share)
{
	return (struct dir){
		.fs = fs,
		.globs = mount_top_state(&share->spec, &fs->globs),
		.top_of = &share->spec,
		.fd = fcntl(share->root_fd, F_DUPFD_CLOEXEC, 0),
	};
}

int dir_descend(struct dir *dir, const char *name)
{
	if (git_hides(dir, name) ||
	    globs_step(&dir->fs->globs, &dir->globs, name, &dir->globs) != GLOB_NONE)
		return ESTALE;

	int fd = host_open_dir(dir->fd, name);

	close_fd(&dir->fd);
	dir->fd = fd;
	dir->top_of = NULL;
	return fd < 0 ? stale_if_gone(errno) : 0;
}

int dir_open(struct dir *dir, struct fs *fs, struct node *node)
{
	const struct name *chain[DEPTH_MAX];

	*dir = (struct dir){ .fs = fs, .node = node, .fd = -1 };
	node->lookups++;
	if (!node_is_dir(node))
		return ENOTDIR;

	int depth = node_chain(node, chain);

	if (depth < 0)
		return node->removed ? ENOENT : errno;
	if (node->share->root_fd < 0)
		return ESTALE;
	*dir = dir_of_share(fs, node->share);
	dir->node = node;
	if (dir->fd < 0)
		return errno;
	while (depth--) {
		int error = dir_descend(dir, chain[depth]->text);

		if (error)
			return error;
	}
	if (!host_stat(dir->fd, "", &dir->st))
		return errno;
	if (!node_is(fs, node, &dir->st))
		return ESTALE;
	node->stamp.mode |= S_IFDIR;
	return 0;
}

void dir_close(struct dir *dir)
{
	close_fd(&dir->fd);
	if (dir->node)
		node_forget(dir->fs, dir->node, 1);
	dir->node = NULL;
}

enum glob_kind dir_judge(const struct dir *dir, const char *name)
{
	if (git_hides(dir, name))
		return GLOB_HIDE;
	return globs_step(&dir->fs->globs, &dir->globs, name, NULL);
}

int dir_stat(const struct dir *dir, const char *name, struct host_stat *st)
{
	enum glob_kind kind = dir_judge(dir, name);

	if (kind == GLOB_HIDE)
		return ENOENT;
	if (!host_stat(dir->fd, name, st))
		return errno;
	return kind == GLOB_GUEST_ONLY && S_ISDIR(st->mode) ? ENOENT : 0;
}

int dir_read(const struct dir *dir, struct strlist *names)
{
	AUTO(close) int fd = openat(dir->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!stream)
		return errno;
	take_fd(&fd);
	while (errno = 0, (entry = readdir(stream)))
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			strlist_add(names, entry->d_name);

	int error = errno;

	closedir(stream);
	return error;
}

static int try_name(struct place *place, struct fs *fs, const struct name *name)
{
	int error = dir_open(&place->dir, fs, name->dir);

	if (!error)
		error = dir_stat(&place->dir, name->text, &place->st);
	if (!error && !node_is(fs, name->node, &place->st))
		error = ESTALE;
	if (error)
		dir_close(&place->dir);
	else
		place->name = name->text;
	return stale_if_gone(error);
}

int place_find(struct place *place, struct fs *fs, struct node *node)
{
	int error = ESTALE;

	if (node_is_root(node)) {
		error = dir_open(&place->dir, fs, node);
		place->name = ".";
		place->st = place->dir.st;
		return error;
	}
	for (struct name *name = LIST_FIRST(&node->names); name && error;
	     name = LIST_NEXT(name, of_node))
		error = try_name(place, fs, name);
	return error && node->fd >= 0 ? place_stat(place, node) : error;
}

int place_stat(struct place *place, const struct node *node)
{
	if (place->name)
		return host_stat(place->dir.fd, place->name, &place->st) ? 0 : stale_if_gone(errno);
	return host_stat(node->fd, "", &place->st) ? 0 : errno;
}

static int open_at_place(const struct place *place, bool for_writing)
{
	return openat(place->dir.fd, place->name,
		      (for_writing ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY |
			      O_CLOEXEC);
}

/*
 * A program may go on writing to a file that it made read-only, but we have to open it anew. The
 * guest could change the mode itself, so this grants it nothing.
 */
static int open_despite_mode(struct fs *fs, struct node *node, const struct place *place,
			     bool for_writing)
{
	mode_t mode = place->st.mode & GUEST_MODE_BITS;
	struct host_stat st;

	if (node->share->spec.read_only || place->st.uid != geteuid() ||
	    fchmodat(place->dir.fd, place->name, mode | S_IRUSR | S_IWUSR, AT_SYMLINK_NOFOLLOW)) {
		errno = EACCES;
		return -1;
	}

	int fd = open_at_place(place, for_writing);
	int error = errno;

	if (fd < 0 || fchmod(fd, mode) < 0)
		fchmodat(place->dir.fd, place->name, mode, AT_SYMLINK_NOFOLLOW);
	own_attribute_change(fs, node);
	if (fd >= 0 && !node_stamp_differs(node, &place->st) && host_stat(fd, "", &st))
		node_stamp_own(node, &st);
	errno = error;
	return fd;
}

int file_open(struct fs *fs, struct node *node, bool for_writing)
{
	AUTO(place_close) struct place place = PLACE_INIT;

	if (!S_ISREG(node->identity.type))
		return node_is_dir(node) ? EISDIR : EINVAL;
	if (node->fd >= 0 && (node->fd_writes || !for_writing)) {
		file_note_use(fs, node);
		return 0;
	}

	int error = place_find(&place, fs, node);

	if (error || !place.name)
		return error ? error : ESTALE;

	AUTO(close) int fd = open_at_place(&place, for_writing);

	if (fd < 0 && errno == EACCES)
		fd = open_despite_mode(fs, node, &place, for_writing);
	if (fd < 0 || !host_stat(fd, "", &place.st))
		return stale_if_gone(errno);
	if (!node_is(fs, node, &place.st))
		return ESTALE;
	file_adopt(fs, node, take_fd(&fd), for_writing);
	return 0;
}

void file_open_for_removal(struct fs *fs, struct node *node)
{
	if (file_open(fs, node, true))
		file_open(fs, node, false);
}
