/* Requests about a file's attributes. */
#include <fcntl.h>
#include <sys/statvfs.h>

#include "util/clock.h"
#include "util/text.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/git_view.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/owners.h"

#define BLOCK_SIZE 4096
#define ANY_EXECUTE (S_IXUSR | S_IXGRP | S_IXOTH)

/* git trusts a repository only if its user owns the work tree, the git directory and a .git file.
 */
static bool git_checks_owner(const struct node *node, int dir)
{
	struct host_stat st;

	if (node_is_dir(node))
		return dir >= 0 && (host_stat(dir, ".git", &st) || host_stat(dir, "HEAD", &st));
	return !LIST_EMPTY(&node->names) && streq(LIST_FIRST(&node->names)->text, ".git");
}

uint64_t fill_attr(const struct request *request, struct attr *attr, struct node *node,
		   const struct host_stat *st, int dir)
{
	AUTO(buf_release) struct buf pointer = { 0 };

	*attr = (struct attr){
		.ino = node_ino(node),
		.size = git_pointer_for_guest(request->fs, node, &pointer) ? pointer.len : st->size,
		.blocks = st->blocks,
		.atime = st->atime.tv_sec,
		.mtime = st->mtime.tv_sec,
		.ctime = st->ctime.tv_sec,
		.atime_ns = (uint32_t)st->atime.tv_nsec,
		.mtime_ns = (uint32_t)st->mtime.tv_nsec,
		.ctime_ns = (uint32_t)st->ctime.tv_nsec,
		.mode = st->mode,
		.nlink = st->nlink,
		.block_size = BLOCK_SIZE,
	};

	reading_notice_attributes(request, node, st);

	/* An overlay checks rights by these, and asks as root for everyone. */
	if (node->share->spec.cow_owner) {
		attr->uid = attr->gid = node->share->spec.cow_owner;
		return CACHE_FOR_GOOD;
	}

	if (!git_checks_owner(node, dir)) {
		attr->uid = owner_of(node, st).uid;
		attr->gid = owner_of(node, st).gid;
		return CACHE_FOR_GOOD;
	}
	if (node->share->spec.copy_on_write)
		return CACHE_FOR_GOOD;

	/* Those belong to whoever asks, so no answer may be kept for the next one. */
	attr->uid = request->header.uid;
	attr->gid = request->header.gid;
	return 0;
}

static int reply_attr(struct request *request, const struct place *place)
{
	bool is_dir = node_is_dir(request->node) && place->name;
	AUTO(close) int dir = is_dir ? host_open_dir(place->dir.fd, place->name) : -1;
	struct attr_out out = { 0 };

	out.valid_s = fill_attr(request, &out.attr, request->node, &place->st, dir);
	buf_add(request->reply, &out, sizeof(out));
	return 0;
}

/* Also describes what has no file on the host: an open FIFO that was removed, for one. */
static int find_or_imagine(struct place *place, const struct request *request)
{
	struct node *node = request->node;

	if (node->guest_only || (node->removed && !S_ISREG(node->identity.type))) {
		place->st = (struct host_stat){
			.mode = node->identity.type | (node->stamp.mode & ALLPERMS),
			.nlink = node->removed ? 0 : 2,
		};
		return 0;
	}

	int error = place_find(place, request->fs, node);

	if (error)
		return error;
	notice_stat(request->fs, node, &place->st);
	owner_refresh(node, place_fd(place, node), place_name(place), &place->st);
	return 0;
}

int serve_getattr(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	int error = find_or_imagine(&place, request);

	if (error)
		return error;
	listing_count_getattr(request->fs, &place.dir, request->node);
	return reply_attr(request, &place);
}

/*
 * The kernel believes the reply to a SETATTR even if a drop has overtaken it. This one comes just
 * when the host is changing the file, so it must not be cached.
 */
int serve_raised_event(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	struct attr_out out = { .valid_s = 0 };
	int error = find_or_imagine(&place, request);

	if (error)
		return error;
	fill_attr(request, &out.attr, request->node, &place.st, -1);
	buf_add(request->reply, &out, sizeof(out));
	return 0;
}

static int set_size(struct request *request)
{
	struct host_stat st;

	if (request->in.setattr.size > INT64_MAX)
		return EFBIG;

	int error = begin_write(request, &st);

	if (error)
		return error;
	own_write(request->node, 0, 0, request->in.setattr.size ? NULL : "", 0);
	error = ftruncate(request->node->fd, (off_t)request->in.setattr.size) < 0 ? errno : 0;
	end_write(request, &st);
	return error;
}

static int set_mode(const struct place *place, const struct node *node, mode_t wanted)
{
	mode_t mode = wanted & GUEST_MODE_BITS;

	/* That could open a disk of the host's to all its users. */
	if (S_ISCHR(node->identity.type) || S_ISBLK(node->identity.type))
		return EPERM;
	if (!place->name)
		return fchmod(node->fd, mode) < 0 ? errno : 0;

	/* A directory may stay set-group-id. The descriptor makes sure that it is one. */
	if (node_is_dir(node) && wanted & place->st.mode & S_ISGID) {
		AUTO(close) int fd = openat(place->dir.fd, place->name,
					    O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		return fd < 0 || fchmod(fd, mode | S_ISGID) < 0 ? errno : 0;
	}
	return fchmodat(place->dir.fd, place->name, mode, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;
}

static struct timespec time_to_set(bool set, bool now, int64_t seconds, uint32_t ns)
{
	if (!set || now)
		return (struct timespec){ .tv_nsec = set ? UTIME_NOW : UTIME_OMIT };
	return (struct timespec){ .tv_sec = seconds, .tv_nsec = MIN(ns, NS_PER_S - 1) };
}

static int set_times(const struct place *place, const struct node *node,
		     const struct setattr_in *in)
{
	struct timespec times[2] = {
		time_to_set(in->valid & SET_ATIME, in->valid & SET_ATIME_NOW, in->atime,
			    in->atime_ns),
		time_to_set(in->valid & SET_MTIME, in->valid & SET_MTIME_NOW, in->mtime,
			    in->mtime_ns),
	};

	if (!place->name)
		return futimens(node->fd, times) < 0 ? errno : 0;
	return utimensat(place->dir.fd, place->name, times, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;
}

static int set_mode_and_times(struct request *request, struct place *place)
{
	const struct setattr_in *in = &request->in.setattr;
	struct node *node = request->node;
	bool was_current = !node_stamp_differs(node, &place->st);
	int error = 0;

	own_attribute_change(request->fs, node);

	/* Setting this time alone raises the same event as a write. */
	if ((in->valid & (SET_ATIME | SET_MTIME)) == SET_MTIME && S_ISREG(node->identity.type))
		own_content_change(request->fs, node);
	if (in->valid & SET_MODE)
		error = set_mode(place, node, in->mode);
	if (!error && in->valid & (SET_ATIME | SET_MTIME))
		error = set_times(place, node, in);
	if (!error)
		error = place_stat(place, node);
	if (!error && !node_is(request->fs, node, &place->st))
		error = ESTALE;
	if (!error && was_current)
		node_stamp_own(node, &place->st);
	if (!error && place->st.mode & ANY_EXECUTE && !node->fd_keeps_removed && place->name)
		file_close(request->fs, node);
	return error;
}

int serve_setattr(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	uint32_t valid = request->in.setattr.valid;
	int error = valid & SET_SIZE ? set_size(request) : 0;

	if (!error)
		error = find_or_imagine(&place, request);
	if (!error)
		own_attribute_change(request->fs, request->node);
	if (!error && valid & (SET_UID | SET_GID))
		error = owner_change(request, &place);
	if (!error && valid & (SET_MODE | SET_ATIME | SET_MTIME) &&
	    (place.name || request->node->fd >= 0))
		error = set_mode_and_times(request, &place);
	return error ? error : reply_attr(request, &place);
}

int serve_access(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	int wanted = (int)request->in.mask & (R_OK | W_OK | X_OK);
	bool read_only = request->node->share->spec.read_only;
	int error = find_or_imagine(&place, request);

	if (error || !place.name || S_ISLNK(place.st.mode))
		return error;
	if (wanted & W_OK &&
	    (read_only || (S_ISREG(place.st.mode) && git_protects(request->fs, request->node))))
		return EROFS;
	if (S_ISREG(place.st.mode)) {
		if (wanted & X_OK && !(place.st.mode & ANY_EXECUTE))
			return EACCES;

		/* The guest runs what it can read, and its root is held back by no mode. */
		if (place.st.uid == geteuid() && !read_only && !request->header.uid)
			return 0;
		wanted = wanted & X_OK ? (wanted & ~X_OK) | R_OK : wanted;
	}
	if (faccessat(place.dir.fd, place.name, wanted, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0)
		return errno;
	return 0;
}

int serve_statfs(struct request *request)
{
	struct statvfs info;

	if (fstatvfs(request->node->share->root_fd, &info) < 0)
		return errno == EBADF ? ESTALE : errno;

	struct statfs_out out = {
		.blocks = info.f_blocks,
		.blocks_free = info.f_bfree,
		.blocks_available = info.f_bavail,
		.files = info.f_files,
		.files_free = info.f_ffree,
		.block_size = (uint32_t)info.f_frsize,
		.fragment_size = (uint32_t)info.f_frsize,
		.name_max = (uint32_t)info.f_namemax,
	};

	buf_add(request->reply, &out, sizeof(out));
	return 0;
}
