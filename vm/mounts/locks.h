/*
 * The guest's file locks. Its programs contend with each other here. In a writable share, what they
 * hold between them is also held on the host, through one descriptor for each file and kind.
 * Nothing here waits: the relay asks again, and tells us when an owner has gone.
 *
 * A lock from a checkpoint is only claimed again if its file is unchanged. Until then, or for good,
 * that file and the process that took the lock are fenced: they get EIO for each write and lock.
 */
#ifndef ESQ_VM_MOUNTS_LOCKS_H
#define ESQ_VM_MOUNTS_LOCKS_H

#include "vm/mounts/nodes.h"
#include "vm/mounts/ranges.h"

struct locked_file {
	LIST_ENTRY(locked_file) all;
	struct node *node;
	enum files_lock_kind kind;
	struct ranges ranges;
	int fd; /* -1 while the host holds nothing */
	bool fd_writes;
	enum {
		LOCKS_HELD,
		LOCKS_UNCLAIMED,
		LOCKS_LOST,
	} state;
	struct stamp saved; /* the file at the checkpoint */
};

/* Whether programs take a lock by making that name, as git does with index.lock. */
bool is_lock_name(const char *name);

struct locked_file *locked_file_find(const struct fs *fs, const struct node *node, uint32_t kind);

/* Adds one if there is none. NULL past a limit. */
struct locked_file *locked_file_get(struct fs *fs, struct node *node, uint32_t kind);

/* Takes or gives up a lock on the host alone. Returns 0, EAGAIN or ENOLCK. */
int locked_file_set(const struct locked_file *file, uint32_t type, uint64_t start, uint64_t end);

/* Gives up all that the host holds. */
void locked_file_close(struct fs *fs, struct locked_file *file);
void locked_file_free(struct fs *fs, struct locked_file *file);

/* Gives up all locks on the node. */
void locks_forget(struct fs *fs, struct node *node);

/* Tries to claim those that are unclaimed. */
void locks_claim(struct fs *fs);

/* Whether writes to the node, or those of the guest's thread or process, must fail. */
bool locks_fence(struct fs *fs, const struct node *node, uint32_t pid);

/* Adds a lock of a saved state, while the node still has its saved stamp. False if it is invalid.
 */
bool locks_restore(struct fs *fs, struct node *node, const struct files_lock *lock, bool lost);

#endif
