/*
 * A copy-on-write mount is an overlay in the guest: the host's folder, read-only, below a directory
 * of the guest's disk that takes the changes. This is what the agent's cow-* tasks exchange with
 * the host. Disks and checkpoints hold both ends of it, so it is a stored format and only grows.
 *
 * Each task takes the mount's key. Paths start at the mount's top and have no leading slash.
 *
 *   cow-list     writes a COW_ENTRY for each name among the changes, the COW_FORMAT, and each
 *                COW_SHADOW
 *   cow-read     reads COW_ENTRYs; writes for each a size (8 bytes, big-endian) and the content
 *   cow-settle   reads the COW_ENTRYs that the host has too, each with its new base; an agent of
 *                version 1 takes the time in its second argument instead
 *   cow-discard  reads COW_ENTRYs, and writes those that stay: what is in use, and, if there is a
 *                second argument, each file that is not among the COW_KEPTs with its stamp
 */
#ifndef ESQ_MUX_COW_H
#define ESQ_MUX_COW_H

#include "mux/record.h"

#define COW_VERSION 2
#define COW_RECORD_MAX (16 * KIB)

/* The size of a file that has gone since it was listed. */
#define COW_GONE UINT64_MAX

/* Below this and the key are the guest's view and the host's folder. */
#define COW_RUN_DIR "/run/esq/cow"
#define COW_VIEW "view"
#define COW_LOWER "lower"

/* After a key, it gives that of the git directory which a worktree has outside its folder. */
#define COW_GIT_SUFFIX ".git"

enum cow_record {
	COW_FORMAT = 1, /* opens a stored list; COW_TAG_STAMP is COW_VERSION */
	COW_ENTRY,
	COW_SHADOW, /* a change hides the host's file or tree here, and this is its base */
	COW_LIFTED, /* in the stored list: the path's shadow is over */
	COW_READ, /* in the host's list of what the guest has read */
	COW_KEPT, /* a path and a stamp of which the host has a copy; version 1 would discard it */
	COW_GIT_OBJECTS, /* from cow-list: that git directory has new ones below COW_TAG_PATH */
};

enum cow_tag {
	COW_TAG_PATH = 1,
	COW_TAG_MODE, /* Linux's, with the type; 0 for a name that was removed */
	COW_TAG_SIZE,
	COW_TAG_STAMP, /* of an entry: differs after any change; of a shadow: BASE_BY_TIME's since
			*/
	COW_TAG_OPAQUE, /* a directory that shows nothing of the host's */
	COW_TAG_EXISTED, /* BASE_BY_TIME's */
	COW_TAG_BASE, /* the kind (1 byte), the mode (4, big-endian) and the digest */
	COW_TAG_INCOMPLETE, /* the guest's disk may have only a part of this change */
	COW_TAG_HEAD, /* the first bytes of a file */
	COW_TAG_ONLY_APPLIED, /* see vm/mounts/reads.h */
};

/* The host's version that a change of the guest's started from. */
struct cow_base {
	enum cow_base_kind {
		BASE_BY_TIME, /* version 1 noted only a time */
		BASE_UNKNOWN,
		BASE_ABSENT, /* also for each name below a known base that has none of its own */
		BASE_DIRECTORY,
		BASE_CONTENT, /* the digest is of the content, or of a symlink's target */
		BASE_COPIED, /* the same, but programs read an older one: only the overlay copied it
			      */
		BASE_INODE, /* the digest is of the inode's number, size and times */
	} kind;
	uint32_t mode;
	unsigned char digest[16];
	bool existed; /* the host had a file there */
	uint64_t since; /* wall clock, in ns */
};

/* Adds it to the record that is being written. */
void cow_base_add(struct buf *out, const struct cow_base *base);
struct cow_base cow_base_of(const struct record *record);

/* Appends a whole COW_SHADOW, or the COW_FORMAT. */
void cow_add_shadow(struct buf *out, const char *path, const struct cow_base *base);
void cow_add_format(struct buf *out);

/* The base of a path that has none of its own, below one that has. */
struct cow_base cow_base_below(const struct cow_base *above);

/*
 * An ioctl on the top of the host's folder, by which the guest asks for the bases of new changes.
 * The buffer holds paths, each ending in NUL, and then an empty one. It comes back with the start
 * of the COW_SHADOWs for them and for all below them. The result is how many bytes those are, and
 * each call with no path brings the next of them and the count from there on.
 */
#define COW_ASK_SIZE 8192
#define COW_ASK (3U << 30 | COW_ASK_SIZE << 16 | 'q' << 8 | 1)

#endif
