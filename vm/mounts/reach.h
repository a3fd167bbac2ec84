/*
 * From a node to the host's file. Every way starts at the share's root descriptor, goes one name at
 * a time and follows no symlink. Functions return 0 or an errno; ESTALE means that the node's file
 * is no longer where we knew it.
 */
#ifndef ESQ_VM_MOUNTS_REACH_H
#define ESQ_VM_MOUNTS_REACH_H

#include "vm/mounts/nodes.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

/* The bits of a mode that the guest may set. */
#define GUEST_MODE_BITS (S_ISVTX | ACCESSPERMS)

/* An open directory. It keeps its node alive until it is closed. */
struct dir {
	struct fs *fs;
	struct node *node;
	int fd;
	struct host_stat st;
	struct glob_state globs;
	const struct mount_spec *top_of; /* or NULL */
};

#define DIR_INIT ((struct dir){ .fd = -1 })

int dir_open(struct dir *dir, struct fs *fs, struct node *node);
void dir_close(struct dir *dir);
#define auto_dir_close dir_close

/* A share's top, with no node. Its descriptor is -1, with errno set, if it is gone. */
struct dir dir_of_share(struct fs *fs, const struct share *share);

/* Moves to a directory in it that the guest may see. */
int dir_descend(struct dir *dir, const char *name);

enum glob_kind dir_judge(const struct dir *dir, const char *name);

/* ENOENT also for what the guest must not see. */
int dir_stat(const struct dir *dir, const char *name, struct host_stat *st);

/* Appends every name but . and .. , hidden ones too. */
int dir_read(const struct dir *dir, struct strlist *names);

/* Where to act on a node: name in dir, or the node's own descriptor if name is NULL. */
struct place {
	struct dir dir;
	const char *name;
	struct host_stat st;
};

#define PLACE_INIT ((struct place){ .dir = DIR_INIT })

int place_find(struct place *place, struct fs *fs, struct node *node);
int place_stat(struct place *place, const struct node *node);

/* The two arguments by which host.h takes the place. */
static inline int place_fd(const struct place *place, const struct node *node)
{
	return place->name ? place->dir.fd : node->fd;
}

static inline const char *place_name(const struct place *place)
{
	return place->name ? place->name : "";
}

static inline void auto_place_close(struct place *place)
{
	dir_close(&place->dir);
}

/* Opens a regular file as node->fd, which lasts until the next call for any node. */
int file_open(struct fs *fs, struct node *node, bool for_writing);

/* The descriptor that has gone unused for longest is the first to be closed. */
void file_note_use(struct fs *fs, struct node *node);

/* Makes an open descriptor node->fd. */
void file_adopt(struct fs *fs, struct node *node, int fd, bool writes);

/*
 * The kernel sends us no open and no close. So a file is opened before the guest removes a name of
 * it, and kept open until the guest forgets it if that was the last.
 */
void file_open_for_removal(struct fs *fs, struct node *node);
void file_keep_removed(struct fs *fs, struct node *node);

void file_close(struct fs *fs, struct node *node);

/* A descriptor for writing makes the host's exec fail, and keeps its watchers from a close event.
 */
void files_close_writers(struct fs *fs);

/* After the host moved something: closes the cached files that may now lie outside their share. */
void files_close_linked(struct fs *fs);

#endif
