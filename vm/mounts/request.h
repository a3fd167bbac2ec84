/* One request being served. A handler returns 0 after filling the reply, or a host errno. */
#ifndef ESQ_VM_MOUNTS_REQUEST_H
#define ESQ_VM_MOUNTS_REQUEST_H

#include "vm/mounts/abi.h"
#include "vm/mounts/changes.h"
#include "vm/mounts/delayed.h"
#include "vm/mounts/own.h"

/* Ten years, in seconds. */
#define CACHE_FOR_GOOD (10 * 365 * 86400)

struct request {
	struct fs *fs;
	struct in_header header;
	struct node *node; /* kept alive until the reply is made */
	union {
		uint64_t number;
		uint32_t mask;
		struct setattr_in setattr;
		struct mknod_in mknod;
		struct mkdir_in mkdir;
		struct create_in create;
		struct rename_in rename;
		struct io_in io;
		struct fsync_in fsync;
		struct xattr_in xattr;
		struct fallocate_in fallocate;
		struct lseek_in lseek;
		struct files_lock lock;
		struct ioctl_in ioctl;
	} in;
	const char *names[2]; /* each is one component, and neither . nor .. */
	const char *rest; /* what follows those */
	size_t rest_len;
	struct buf *reply;
	uint64_t awaited; /* before the reply is sent */
};

typedef int handler_fn(struct request *request);

/* attributes.c */
handler_fn serve_getattr, serve_setattr, serve_access, serve_statfs;

/* The relay raises an event by setting a time, which must change nothing. */
handler_fn serve_raised_event;

/* dir is the node's own descriptor if it is a directory, else -1. Returns how long to cache. */
uint64_t fill_attr(const struct request *request, struct attr *attr, struct node *node,
		   const struct host_stat *st, int dir);

/* entries.c */
handler_fn serve_lookup, serve_create, serve_mknod, serve_mkdir, serve_symlink, serve_link;
handler_fn serve_unlink, serve_rmdir, serve_rename;

/* Describes a name in dir, and counts a lookup of its node. */
int fill_entry(const struct request *request, struct entry_out *entry, const struct dir *dir,
	       const char *name);

/* content.c */
handler_fn serve_read, serve_write, serve_readlink, serve_fsync, serve_fsyncdir, serve_fallocate;
handler_fn serve_lseek;

/* Opens the request's file for writing and gives its state; then, after the change, stamps it. */
int begin_write(struct request *request, struct host_stat *st);
void end_write(struct request *request, struct host_stat *st);

/* xattrs.c */
handler_fn serve_getxattr, serve_listxattr, serve_setxattr, serve_removexattr;

/* locks.c */
handler_fn serve_lock;

/* readdir.c */
handler_fn serve_readdirplus;

/* guest_only.c */
bool is_pnpm_store(const struct node *dir, const char *name);
bool is_to_be_guest_only(const struct request *request, const struct dir *dir);
int make_guest_only(struct request *request, const struct dir *dir);
void fill_guest_only(const struct request *request, struct entry_out *entry, struct node *node);

/* The request's first name, if that is a guest-only directory. */
struct name *find_guest_only(const struct request *request);
void remove_guest_only(struct fs *fs, struct name *name);
int rename_guest_only(struct name *name, const struct dir *dir, const char *text);

#endif
