/* What the guest knows of: files, and the names by which it reached them. */
#ifndef ESQ_VM_MOUNTS_NODES_H
#define ESQ_VM_MOUNTS_NODES_H

#include "vm/mounts/fs.h"
#include "vm/mounts/host.h"

#define DEPTH_MAX 2048

struct identity {
	uint64_t ino, birth;
	uint32_t device; /* an index into the server's devices */
	uint32_t type;
};

/* What the guest has cached of a file is at least as new as this. */
struct stamp {
	uint64_t size, mtime, ctime;
	uint32_t mode, nlink;
};

struct owner {
	uint32_t uid, gid;
};

/* One file of one share. It lives while the guest counts on it or on a name in it. */
struct node {
	TAILQ_ENTRY(node) all, in_file_list;
	LIST_ENTRY(node) in_polled, in_unsettled;
	struct table_entry by_id, by_identity, by_watch;
	uint64_t id;
	uint64_t lookups;
	struct share *share;
	struct identity identity;
	struct stamp stamp;
	LIST_HEAD(, name) names; /* none if it is gone; a directory has at most one */
	LIST_HEAD(, name) children;
	uint64_t told_absent; /* a Bloom filter of the names that the guest thinks are not here */
	uint64_t disputed, disputed_until; /* another such filter, and the token that clears it */
	struct owner owner; /* see owners.h */
	uint64_t owner_read_at; /* the file's ctime */
	uint64_t digest; /* of a file, if the guest wrote all digest_len bytes of it in order */
	uint32_t digest_len;
	int watch; /* -1 for none */
	int fd; /* a regular file's, or -1 */
	uint8_t lone_lookups; /* of a directory: names asked for one by one since it was listed */
	uint8_t files_read; /* of a directory: about how many of its files have was_read set */
	bool was_read : 1; /* since the guest last got its attributes */
	bool has_grown : 1; /* it is among the server's grown files */
	bool fd_writes : 1;
	bool closed_writer : 1; /* and the event for that is still to come */
	bool has_owner : 1;
	bool keeps_owner : 1; /* since the host's file cannot */
	bool is_locked : 1;
	bool unsettled : 1;
	bool written : 1; /* while unsettled */
	bool overtaken : 1; /* a drop may have reached the guest before the reply to its change */
	bool fd_keeps_removed : 1; /* the node is among the removed files, not the cached ones */
	bool removed : 1; /* by the guest */
	bool guest_only : 1; /* a mount point that the host does not have */
	bool stamp_is_fresh : 1; /* a change since the last drop may have left it the same */
	bool awaits_listing : 1; /* by the relay, and lookups in it are delayed until then */
	bool polled : 1;
	bool flooded : 1; /* this directory's events are passed over until it is swept */
	bool unchecked : 1; /* a change in this directory could not be followed up */
};

struct name {
	struct table_entry entry;
	LIST_ENTRY(name) of_node, in_dir;
	struct node *dir, *node;
	char text[];
};

static inline bool node_is_dir(const struct node *node)
{
	return S_ISDIR(node->identity.type);
}

static inline bool node_is_root(const struct node *node)
{
	return node == node->share->root;
}

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

struct identity identity_of(struct fs *fs, const struct host_stat *st);
bool node_is(struct fs *fs, const struct node *node, const struct host_stat *st);

struct node *node_by_id(const struct fs *fs, uint64_t id);
struct node *node_by_stat(struct fs *fs, const struct share *share, const struct host_stat *st);

/* A node with no name and no lookups yet. */
struct node *node_new(struct fs *fs, struct share *share, uint64_t id, struct identity identity);
void node_set_identity(struct fs *fs, struct node *node, struct identity identity);

/* Whether another node and name fit. Near the limit it asks the guest to forget some. */
bool nodes_have_room(struct fs *fs);

/* Takes lookups away. This may free the node, and directories above it that only it kept. */
void node_forget(struct fs *fs, struct node *node, uint64_t count);
void nodes_remove_share(struct fs *fs, const struct share *share);

bool node_stamp_differs(const struct node *node, const struct host_stat *st);
void node_stamp(struct node *node, const struct host_stat *st);

/* After a change of our own, beside which the host may have made one. */
void node_stamp_own(struct node *node, const struct host_stat *st);
bool stamp_is_fresh_at(const struct stamp *stamp, int64_t wall_ns);

/* The inode number that the guest sees. */
uint64_t node_ino(const struct node *node);

/* The directory of its first name, or NULL. */
struct node *node_parent(const struct node *node);

/* Fills chain with the names from the node up to its root. -1 and errno if none leads there. */
int node_chain(const struct node *node, const struct name *chain[static DEPTH_MAX]);

/* "/a/b" from the top of the share, "" for the top itself. The caller frees it; NULL if gone. */
char *node_path(const struct node *node);

struct name *name_find(const struct fs *fs, const struct node *dir, const char *text);

/* The guest remembers that a name is absent until it is told otherwise. */
void name_tell_absent(const struct fs *fs, struct node *dir, const char *text);
bool name_may_seem_absent(const struct fs *fs, const struct node *dir, const char *text);

/* Until the guest has confirmed the next order, it may take the name for another file than we do.
 */
void name_dispute(const struct fs *fs, struct node *dir, const char *text);
bool name_is_agreed(const struct fs *fs, const struct node *dir, const char *text);

/* Whether node is dir or lies above it, so that naming it there would make a loop. */
bool node_contains(const struct node *node, const struct node *dir);

/* The name must be free, and a directory must have no other. */
void name_add(struct fs *fs, struct node *dir, const char *text, struct node *node);

/* Leaves both nodes, even if nothing keeps them now; node_forget(.., 0) then frees them. */
void name_remove(struct fs *fs, struct name *name);

#endif
