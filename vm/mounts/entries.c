/* Requests that look up, make, remove and move names. */
#include <fcntl.h>
#include <limits.h>

#include "util/text.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/owners.h"

/* The watch comes before the stat, so that no change falls between the two. */
static int open_subdirectory(const struct dir *dir, const char *name, struct node *node,
			     struct host_stat *st)
{
	int fd = host_open_dir(dir->fd, name);
	struct host_stat opened;

	if (fd >= 0 && !(host_stat(fd, "", &opened) && node_is(dir->fs, node, &opened)))
		close_fd(&fd);
	if (!node->stamp.mode && !node->polled) {
		watch_dir(dir->fs, node, fd);
		if (fd >= 0)
			host_stat(fd, "", st);
		node_stamp(node, st);
	}
	return fd;
}

int fill_entry(const struct request *request, struct entry_out *entry, const struct dir *dir,
	       const char *name)
{
	struct fs *fs = request->fs;
	const struct name *known = name_find(fs, dir->node, name);
	struct host_stat st;

	if (known && known->node->guest_only) {
		fill_guest_only(request, entry, known->node);
		return 0;
	}

	int error = dir_stat(dir, name, &st);

	if (error == ENOENT)
		notice_name(dir, name, NULL);
	if (error)
		return error;

	struct node *node = node_by_stat(fs, dir->node->share, &st);

	/*
	 * The host moved it out of sight and may have changed it there. The guest would read its
	 * old pages before a drop could arrive, so it is to take this for another file.
	 */
	if (node && !node_is_dir(node) && LIST_EMPTY(&node->names) &&
	    node_stamp_differs(node, &st)) {
		file_close(fs, node);
		node->removed = true;
		node = NULL;
	}
	if (!(known && known->node == node) && !nodes_have_room(fs))
		return ENFILE;

	bool is_new = !node;

	if (is_new)
		node = node_new(fs, dir->node->share, ++fs->last_node, identity_of(fs, &st));
	watch_file(dir, name, node, &st);
	if (is_new && !node_is_dir(node))
		node_stamp(node, &st);
	node->lookups++;
	if (!notice_name(dir, name, node)) {
		node->lookups--;
		return ELOOP;
	}

	AUTO(close) int fd = node_is_dir(node) ? open_subdirectory(dir, name, node, &st) : -1;

	notice_stat(fs, node, &st);
	owner_refresh(node, dir->fd, name, &st);
	node->was_read = false;
	*entry = (struct entry_out){ .node = node->id, .entry_valid_s = CACHE_FOR_GOOD };
	entry->attr_valid_s = fill_attr(request, &entry->attr, node, &st, fd);
	return 0;
}

int serve_lookup(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	struct entry_out entry = { .entry_valid_s = CACHE_FOR_GOOD };
	int error = dir_open(&dir, request->fs, request->node);

	if (error)
		return error;
	error = fill_entry(request, &entry, &dir, request->names[0]);
	if (error && error != ENOENT)
		return error;
	if (error)
		name_tell_absent(request->fs, dir.node, request->names[0]);
	else if (!entry.entry_valid_s)
		request->awaited = AWAIT_MOUNTS;
	else if (listing_count_lookup(request->fs, &dir))
		request->awaited = dir.node->id;
	buf_add(request->reply, &entry, sizeof(entry));
	return 0;
}

/* Opens a directory in which the guest wants to use a name. */
static int open_for_new_name(struct dir *dir, struct fs *fs, struct node *node, const char *name)
{
	int error = dir_open(dir, fs, node);
	const struct name *known = name_find(fs, node, name);

	if (error)
		return error;
	if (dir_judge(dir, name) == GLOB_HIDE)
		return EACCES;
	if (known && known->node->guest_only)
		return EEXIST;
	return nodes_have_room(fs) ? 0 : ENFILE;
}

/*
 * A lock file's maker must see what the last holder wrote. Its reply cannot wait for the drops,
 * which need the directory that it has locked. So until they are done, the file is still there.
 */
static bool is_still_locked(const struct request *request)
{
	const char *name = request->names[0];

	if (!is_lock_name(name) ||
	    (request->header.opcode == OP_CREATE && !(request->in.create.flags & GUEST_O_EXCL)))
		return false;
	fs_read_changes(request->fs);
	if (name_is_agreed(request->fs, request->node, name))
		return false;
	send_events(request->fs);
	return true;
}

static int open_parent(struct dir *dir, const struct request *request)
{
	if (is_still_locked(request))
		return EEXIST;
	return open_for_new_name(dir, request->fs, request->node, request->names[0]);
}

/* type is that of the file which was made. */
static int reply_new_entry(struct request *request, struct dir *dir, mode_t type,
			   struct node **node)
{
	struct fs *fs = request->fs;
	const char *name = request->names[0];
	uint64_t last_node = fs->last_node;
	struct entry_out entry = { 0 };
	bool has_owner = owner_store_maker(request, dir, type);
	int error = fill_entry(request, &entry, dir, name);
	struct node *made = error ? NULL : node_by_id(fs, entry.node);

	/* The host has put something else there already, and the kernel may refuse that. */
	if (!made || made->identity.type != type || (type == S_IFDIR && made->id <= last_node))
		drop_name(fs, dir->node, name);
	own_name_change(dir, name, CHANGED_NAME_ADDED, made);
	if (!made)
		return error;
	own_attribute_change(fs, made);
	if (!has_owner) {
		owner_keep(made, (struct owner){ request->header.uid, request->header.gid });
		entry.attr.uid = request->header.uid;
		entry.attr.gid = request->header.gid;
	}

	/* The host had it until a moment ago. */
	if (is_still_locked(request) &&
	    unlinkat(dir->fd, name, type == S_IFDIR ? AT_REMOVEDIR : 0) == 0) {
		node_forget(fs, made, 1);
		return EEXIST;
	}
	if (node)
		*node = made;
	buf_add(request->reply, &entry, sizeof(entry));
	return 0;
}

/* The guest has applied its own umask, so undo ours. */
static void restore_mode(const struct dir *dir, const char *name, mode_t mode)
{
	struct host_stat st;

	if (!host_stat(dir->fd, name, &st) || (st.mode & GUEST_MODE_BITS) == mode)
		return;

	/* A directory keeps the bit that it inherited. The descriptor makes sure that it is one. */
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	AUTO(close) int fd = st.mode & S_ISGID ? openat(dir->fd, name, flags) : -1;

	if (fd >= 0)
		fchmod(fd, mode | S_ISGID);
	else
		fchmodat(dir->fd, name, mode, AT_SYMLINK_NOFOLLOW);
}

static int create_in_share(struct request *request, mode_t mode)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	struct node *node = NULL;
	struct host_stat st;
	int error = open_parent(&dir, request);

	if (error)
		return error;

	AUTO(close) int fd = openat(dir.fd, request->names[0],
				    O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, mode);

	if (fd < 0 || !host_stat(fd, "", &st))
		return errno;
	if ((st.mode & GUEST_MODE_BITS) != mode)
		fchmod(fd, mode);
	error = reply_new_entry(request, &dir, S_IFREG, &node);
	if (error || !node_is(request->fs, node, &st))
		return error;
	file_adopt(request->fs, node, take_fd(&fd), true);
	if (mode & S_IXUSR)
		file_close(request->fs, node);
	return 0;
}

int serve_create(struct request *request)
{
	struct open_out opened = { .flags = OPEN_KEEP_CACHE };
	int error = create_in_share(request, request->in.create.mode & GUEST_MODE_BITS);

	/* The host has just made it. This has the kernel look again and open that file. */
	if (error == EEXIST && !(request->in.create.flags & GUEST_O_EXCL))
		return ESTALE;
	buf_add(request->reply, &opened, sizeof(opened));
	return error;
}

int serve_mknod(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	mode_t type = request->in.mknod.mode & S_IFMT;
	mode_t mode = request->in.mknod.mode & GUEST_MODE_BITS;

	if (type == S_IFREG)
		return create_in_share(request, mode);
	if (type != S_IFIFO && type != S_IFSOCK)
		return EPERM;

	int error = open_parent(&dir, request);

	if (error)
		return error;
	if (!host_make_special(dir.fd, request->names[0], type | mode))
		return errno;
	restore_mode(&dir, request->names[0], mode);
	return reply_new_entry(request, &dir, type, NULL);
}

int serve_mkdir(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	mode_t mode = request->in.mkdir.mode & GUEST_MODE_BITS;
	int error = open_parent(&dir, request);

	if (error)
		return error;
	if (is_to_be_guest_only(request, &dir))
		return make_guest_only(request, &dir);
	if (dir.node->share->spec.read_only)
		return EROFS;
	if (mkdirat(dir.fd, request->names[0], mode) < 0)
		return errno;
	restore_mode(&dir, request->names[0], mode);

	struct node *node = NULL;

	/* The guest knows of all that it will put there. */
	error = reply_new_entry(request, &dir, S_IFDIR, &node);
	if (node)
		node->lone_lookups = LISTED;
	return error;
}

int serve_symlink(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;

	if (!memchr(request->rest, '\0', request->rest_len))
		return EINVAL;

	int error = open_parent(&dir, request);

	if (error)
		return error;
	if (symlinkat(request->rest, dir.fd, request->names[0]) < 0)
		return errno;
	return reply_new_entry(request, &dir, S_IFLNK, NULL);
}

/* The second node of a request, which must be of the same share. */
static int find_other(const struct request *request, uint64_t id, struct node **node)
{
	*node = node_by_id(request->fs, id);
	if (!*node)
		return ESTALE;
	return (*node)->share == request->node->share ? 0 : EXDEV;
}

int serve_link(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	AUTO(place_close) struct place from = PLACE_INIT;
	struct node *node;
	int error = find_other(request, request->in.number, &node);

	if (!error)
		error = open_parent(&dir, request);
	if (!error)
		error = place_find(&from, request->fs, node);
	if (error || !from.name)
		return error ? error : ENOENT;
	if (from.st.mode & SET_ID_BITS || S_ISDIR(from.st.mode) || S_ISCHR(from.st.mode) ||
	    S_ISBLK(from.st.mode))
		return EPERM;
	notice_stat(request->fs, node, &from.st);
	if (linkat(from.dir.fd, from.name, dir.fd, request->names[0], 0) < 0)
		return errno;
	if (!place_stat(&from, node))
		node_stamp_own(node, &from.st);
	return reply_new_entry(request, &dir, node->identity.type, NULL);
}

/* A name as it is on the host now, and the guest's node for it if there is one. */
struct found {
	struct host_stat st;
	struct name *name;
	struct node *node;
};

static int find_name(const struct dir *dir, const char *text, struct found *found)
{
	int error = dir_stat(dir, text, &found->st);
	struct name *name = name_find(dir->fs, dir->node, text);

	if (name && name->node->guest_only)
		return EBUSY;
	if (name && (error || !node_is(dir->fs, name->node, &found->st))) {
		notice_name(dir, text, NULL);
		name = NULL;
	}
	found->name = name;
	found->node = name ? name->node : NULL;
	if (name)
		notice_stat(dir->fs, found->node, &found->st);
	return error;
}

/* Removing or moving a name changes the file's ctime, and that is no reason to drop its pages. */
static void restamp(struct fs *fs, struct node *node, const struct host_stat *before)
{
	AUTO(place_close) struct place place = PLACE_INIT;

	if (!node_stamp_differs(node, before) && !place_find(&place, fs, node) &&
	    place.st.size == before->size &&
	    timespec_ns(place.st.mtime) == timespec_ns(before->mtime))
		node_stamp_own(node, &place.st);
}

static void forget_removed_name(struct fs *fs, const struct found *found)
{
	if (!found->name)
		return;
	name_remove(fs, found->name);
	file_keep_removed(fs, found->node);
	restamp(fs, found->node, &found->st);
}

static int remove_name(struct request *request, int flags)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	struct found found = { 0 };
	int error = dir_open(&dir, request->fs, request->node);

	if (!error)
		error = find_name(&dir, request->names[0], &found);
	if (error)
		return error;
	if (found.node)
		file_open_for_removal(request->fs, found.node);
	if (unlinkat(dir.fd, request->names[0], flags) < 0)
		return errno;
	own_name_change(&dir, request->names[0], CHANGED_NAME_REMOVED, found.node);
	forget_removed_name(request->fs, &found);
	return 0;
}

int serve_unlink(struct request *request)
{
	return remove_name(request, 0);
}

int serve_rmdir(struct request *request)
{
	struct name *guest_only = find_guest_only(request);

	if (!guest_only)
		return remove_name(request, AT_REMOVEDIR);
	remove_guest_only(request->fs, guest_only);
	return 0;
}

/* One side of a rename. */
struct end {
	struct dir dir;
	const char *text;
	struct found found;
	bool exists;
};

static void auto_end_close(struct end *end)
{
	dir_close(&end->dir);
}

static int check_move(const struct end *from, const struct end *to)
{
	const struct globs *globs = &from->dir.fs->globs;
	struct glob_state before, after;

	if (!S_ISDIR(from->found.st.mode))
		return 0;
	if (from->found.node && node_contains(from->found.node, to->dir.node))
		return EINVAL;
	globs_step(globs, &from->dir.globs, from->text, &before);
	if (globs_step(globs, &to->dir.globs, to->text, &after) == GLOB_GUEST_ONLY)
		return EXDEV;

	/* Moving a directory out from under a pattern would show what it hides. */
	if (globs_differ(globs, GLOB_HIDE, &before, &after))
		return EPERM;

	/* mv then copies, which puts each directory on the disk where it belongs. */
	return globs_differ(globs, GLOB_GUEST_ONLY, &before, &after) ? EXDEV : 0;
}

static int open_ends(const struct request *request, struct end *from, struct end *to)
{
	struct node *new_dir;
	int error = find_other(request, request->in.rename.new_dir, &new_dir);

	if (!error)
		error = dir_open(&from->dir, request->fs, request->node);
	if (!error)
		error = open_for_new_name(&to->dir, request->fs, new_dir, to->text);
	if (!error)
		error = find_name(&from->dir, from->text, &from->found);
	if (error)
		return error;
	if (new_dir == request->node && streq(from->text, to->text)) {
		to->found = from->found;
		to->exists = true;
		return 0;
	}
	error = find_name(&to->dir, to->text, &to->found);
	to->exists = !error;
	return error == ENOENT ? 0 : error;
}

static void give_name(struct fs *fs, const struct found *found, const struct end *to)
{
	if (!found->node)
		return;
	name_add(fs, to->dir.node, to->text, found->node);
	restamp(fs, found->node, &found->st);
}

static void record_rename(struct fs *fs, struct end *from, struct end *to, bool exchanged)
{
	bool from_agreed = from->found.node && name_is_agreed(fs, from->dir.node, from->text);
	bool to_agreed = to->found.node && name_is_agreed(fs, to->dir.node, to->text);

	/* An exchange raises both events for both names, so neither says anything. */
	own_name_change(&from->dir, from->text, exchanged ? CHANGED_UNKNOWN : CHANGED_NAME_REMOVED,
			from->found.node);
	own_name_change(&to->dir, to->text, exchanged ? CHANGED_UNKNOWN : CHANGED_NAME_ADDED,
			to->found.node);

	/* This did nothing. The kernel asks only if it takes the names for two files. */
	if (to->exists && from->found.st.ino == to->found.st.ino &&
	    from->found.st.device == to->found.st.device) {
		drop_name(fs, from->dir.node, from->text);
		drop_name(fs, to->dir.node, to->text);
		drop_cached(fs, from->dir.node);
		drop_cached(fs, to->dir.node);
		return;
	}
	if (from->found.name)
		name_remove(fs, from->found.name);
	if (!exchanged) {
		forget_removed_name(fs, &to->found);
	} else if (to->found.name) {
		name_remove(fs, to->found.name);
		give_name(fs, &to->found, from);
	}
	give_name(fs, &from->found, to);

	/* The guest has moved what it thought was there, which the host may have replaced. */
	if (!from_agreed)
		drop_name(fs, to->dir.node, to->text);
	if (exchanged && !to_agreed)
		drop_name(fs, from->dir.node, from->text);
}

static int move_guest_only(const struct request *request, struct name *name, struct end *to)
{
	struct node *new_dir;
	int error = find_other(request, request->in.rename.new_dir, &new_dir);

	if (!error)
		error = open_for_new_name(&to->dir, request->fs, new_dir, to->text);
	return error ? error : rename_guest_only(name, &to->dir, to->text);
}

int serve_rename(struct request *request)
{
	AUTO(end_close) struct end from = { .dir = DIR_INIT, .text = request->names[0] };
	AUTO(end_close) struct end to = { .dir = DIR_INIT, .text = request->names[1] };
	unsigned flags = request->in.rename.flags;
	bool exchange = flags == GUEST_RENAME_EXCHANGE;

	/* The only other flag leaves a device behind. */
	if (flags && !exchange && flags != GUEST_RENAME_NOREPLACE)
		return EINVAL;
	if (!exchange && find_guest_only(request))
		return move_guest_only(request, find_guest_only(request), &to);

	int error = open_ends(request, &from, &to);

	if (!error)
		error = check_move(&from, &to);
	if (!error && exchange)
		error = to.exists ? check_move(&to, &from) : ENOENT;
	if (error)
		return error;
	if (!flags && to.found.node)
		file_open_for_removal(request->fs, to.found.node);
	if (!host_rename(from.dir.fd, from.text, to.dir.fd, to.text, flags))
		return errno;
	record_rename(request->fs, &from, &to, exchange);
	return 0;
}
