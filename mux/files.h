/*
 * What crosses the port between the host's file server and the guest's relay. Checkpoints hold old
 * relays, so this is a stored format: numbers keep their meaning, and are only added.
 *
 * Both directions carry FUSE messages as the guest's kernel writes and reads them, little-endian.
 * The relay answers FUSE_INIT itself, so that a connection can wait in a snapshot with no host.
 * Between those messages the host sends orders and the relay acknowledges them.
 */
#ifndef ESQ_MUX_FILES_H
#define ESQ_MUX_FILES_H

#include "util/mem.h"

/* Linux's PATH_MAX, whatever the host is. */
#define GUEST_PATH_MAX 4096

#define FILES_VERSION 1
#define FILES_FUSE_MINOR 38
#define FILES_DATA_MAX MIB
#define FILES_MESSAGE_MAX (FILES_DATA_MAX + 4 * KIB)

/* The pid in requests that the relay itself causes. */
#define FILES_RELAY_PID UINT32_MAX

/* No other extended attribute crosses. The relay itself answers when one is read. */
#define FILES_XATTR_PREFIX "user."

/* The offset after a directory's last entry. The relay answers a read from there itself. */
#define FILES_LISTING_END ((uint64_t)INT64_MAX)

/* Orders of one lane are carried out in turn. A path "in the hub" starts with a share id. */
enum files_lane {
	FILES_LANE_CACHE, /* may wait for replies to the guest's requests */
	FILES_LANE_MOUNT, /* makes requests of its own */
	FILES_LANE_PORT, /* never waits */
	FILES_LANE_HINT, /* may be dropped */
	FILES_LANES,
};

#define FILES_LANE_OF(type) ((type) >> 8)

enum files_order_type {
	FILES_DROP_NAME = FILES_LANE_CACHE << 8 | 1, /* node is the directory; text: the name */
	FILES_DROP_ATTRIBUTES, /* of node; value is its directory */
	FILES_DROP_CONTENT, /* the same, and its pages */
	FILES_DROP_LISTING, /* of node, and its attributes */
	FILES_RAISE_EVENT, /* text: a path in the hub; node: its directory; value: enum files_event
			    */
	FILES_SYNC, /* value: 0, or the host's clock, in ns, before which all is dropped */
	FILES_PARK, /* send nothing after this acknowledgement */
	FILES_UNUSED, /* keeps the next number in its place */
	FILES_REFRESH, /* text: a path in the hub, whose attributes are asked for now */

	FILES_MOUNT = FILES_LANE_MOUNT << 8 | 1, /* value: read-only; texts: share id, target */
	FILES_UNMOUNT, /* value: remove the mount point too; text: target */
	FILES_FLUSH, /* write back the pages of shared mappings */
	FILES_REMAKE_GUEST_ONLY, /* those that the disk has from before; texts: share id, name */
	FILES_BIND_GUEST_ONLY, /* value: uid << 32 | gid; texts: share name, path, its targets */
	FILES_MOUNT_COW, /* value: the host's clock; texts: share id, target, key (mux/cow.h) */
	FILES_SET_TRAPS, /* value: enum files_traps; texts: patterns for guest-only names */

	FILES_QUIET =
		FILES_LANE_PORT << 8 | 1, /* acknowledged though parked: all before it is read */
	FILES_RESUME, /* value: the last token, up to which a FILES_PARK that still waits is void */
	FILES_NEW_HOST, /* the mailbox is closed; comes before the FILES_RESUME after a restore */

	FILES_LIST_AHEAD = FILES_LANE_HINT << 8 |
			   1, /* text: a directory in the hub; node: the same directory */
	FILES_TRIM, /* forget the nodes that are not in use */
	FILES_MAKE_OFFER, /* send a struct files_offer, if there is a mailbox */
};

/* The system calls of guest programs that the agent is to see first. */
enum files_traps {
	FILES_TRAP_NAMES = 1, /* those that remove or rename a directory */
	FILES_TRAP_WATCHES = 2, /* inotify_add_watch */
};

/* What watchers are told of a name, in this order. Older relays raise a modify event for any. */
enum files_event {
	FILES_EVENT_REMOVED = 1,
	FILES_EVENT_CREATED = 2,
	FILES_EVENT_MODIFIED = 4,
	FILES_EVENT_WRITTEN = 8, /* its writer has closed it */
	FILES_EVENT_DIRECTORY = 16, /* it is one, or was */
};

/* Starts like a FUSE reply. Texts follow, each ending in NUL. */
struct files_order {
	uint32_t len;
	uint32_t type;
	uint64_t zero; /* where a reply has its request's number */
	uint64_t token; /* 0 if no acknowledgement is wanted */
	uint64_t node;
	uint64_t value;
};

#define FILES_ACK 0x10000
#define FILES_FAILURE_MAX 512

/* Starts like a FUSE request, and is as long as its header. If the order failed, text says why. */
struct files_ack {
	uint32_t len;
	uint32_t opcode; /* FILES_ACK */
	uint64_t token;
	uint32_t lane;
	uint32_t version; /* the relay's FILES_VERSION */
	uint64_t unused[2];
};

/*
 * Locks. The relay asks with FUSE_GETLK or FUSE_SETLK, one at a time and always under this number,
 * with a struct files_lock as the body. It does any waiting itself. Older relays never ask.
 */
#define FILES_LOCK_UNIQUE UINT64_MAX
#define FILES_LOCK_END ((uint64_t)INT64_MAX)

enum files_lock_type {
	FILES_LOCK_READ,
	FILES_LOCK_WRITE,
	FILES_LOCK_NONE,
};

enum files_lock_kind {
	FILES_LOCK_RANGE,
	FILES_LOCK_FLOCK,
	FILES_LOCK_KINDS,
};

struct files_lock {
	uint64_t owner; /* 0 for one outside the guest */
	uint64_t start, end; /* the last byte */
	uint32_t type, kind;
	uint32_t pid, thread;
};

struct files_lock_reply {
	struct files_lock blocker; /* of type FILES_LOCK_NONE if nothing is in the way */
	uint64_t token; /* the program must wait until the cache lane has got this far */
	uint64_t holds_any; /* the owner, of this kind and on this file */
};

/*
 * Under emulation the port costs a millisecond a request, and carries 4 KiB an interrupt. So a host
 * that can reach the guest's memory may open the mailbox. Requests may then come through it, one at
 * a time, each side polling for a moment. Orders, acknowledgements and late replies stay on the
 * port.
 */
#define FILES_PAGE (4 * KIB)
#define FILES_MAILBOX_MARK UINT64_C(0x786f626c69616d71)

struct files_flags {
	uint64_t mark;
	uint32_t asked; /* the relay counts its requests here; the rest is the host's */
	uint32_t answered;
	uint32_t open;
	uint32_t listening; /* if not, the relay follows a request with an ack for token 0 */
};

struct files_mailbox {
	struct files_flags flags;
	_Alignas(FILES_PAGE) char request[FILES_MESSAGE_MAX];
	char reply[FILES_MESSAGE_MAX]; /* of length 0 if there is none, or none yet */
};

#define FILES_MAILBOX_PAGES (sizeof(struct files_mailbox) / FILES_PAGE)
#define FILES_OFFER 0x10001

struct files_offer {
	struct files_ack header; /* only len and opcode */
	uint64_t frames[FILES_MAILBOX_PAGES]; /* the guest's physical page numbers */
};

#endif
