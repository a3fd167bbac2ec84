/*
 * A copy-on-write mount is an overlay in the guest: the host's folder, read-only, below a directory
 * of the guest's disk that takes the changes. This is what the agent's cow-* tasks exchange with
 * the host. Disks and checkpoints hold both ends of it, so it is a stored format and only grows.
 *
 * Each task takes the mount's key. Paths start at the mount's top and have no leading slash.
 *
 *   cow-list     writes a COW_ENTRY for each name among the changes, then each COW_SHADOW
 *   cow-read     reads COW_ENTRYs; writes for each a size (8 bytes, big-endian) and the content
 *   cow-settle   reads the COW_ENTRYs that the host has too, as of the time in its second argument
 *   cow-discard  reads COW_ENTRYs, and writes those that are in use and stay
 */
#ifndef ESQ_MUX_COW_H
#define ESQ_MUX_COW_H

#include "mux/record.h"

#define COW_VERSION 1
#define COW_RECORD_MAX (16 * KIB)

/* The size of a file that has gone since it was listed. */
#define COW_GONE UINT64_MAX

/* Below this and the key are the guest's view and the host's folder. */
#define COW_RUN_DIR "/run/esq/cow"
#define COW_VIEW "view"
#define COW_LOWER "lower"

enum cow_record {
	COW_FORMAT = 1, /* opens the stored list of shadows; COW_TAG_STAMP is COW_VERSION */
	COW_ENTRY,
	COW_SHADOW, /* from some time on, the guest has not seen the host's file or tree here */
};

enum cow_tag {
	COW_TAG_PATH = 1,
	COW_TAG_MODE, /* Linux's, with the type; 0 for a name that was removed */
	COW_TAG_SIZE,
	COW_TAG_STAMP, /* of an entry: differs after any change; of a shadow: wall clock, in ns */
	COW_TAG_OPAQUE, /* a directory that shows nothing of the host's */
	COW_TAG_EXISTED, /* the host had a file there when the shadow began */
};

#endif
