/* The host's side of the mailbox (mux/files.h). Zero is one that is never used. */
#ifndef ESQ_VM_MOUNTS_MAILBOX_H
#define ESQ_VM_MOUNTS_MAILBOX_H

#include "image/arch.h"
#include "vm/mounts/fs.h"
#include "vm/qemu/guest_memory.h"

struct mailbox {
	enum {
		MAILBOX_UNUSED,
		MAILBOX_ALLOWED,
		MAILBOX_ASKED_FOR,
		MAILBOX_OPEN
	} state;
	const struct arch *arch;
	struct guest_memory memory;
	int memory_file; /* unless it is unused */
	size_t *pages; /* of the guest's memory, one for each of the mailbox's */
	uint64_t requests_seen;
	int64_t listening_until_ns; /* 0 while we are not */
	int64_t polled_at_ns;
	int64_t gain_ns; /* what listening has saved of late, less what it has cost */
	int64_t resting_until_ns;
	struct buf request, reply;
};

/* Allows it to be used, once the guest has made enough requests for that to pay. */
void mailbox_allow(struct mailbox *mailbox, const struct arch *arch, pid_t qemu, int memory_file,
		   size_t memory_pages);

/* Adds the order for that to the server's output when the time has come. */
void mailbox_ask_for(struct mailbox *mailbox, struct fs *fs);

/* Serves what waits in it. False if the guest broke the protocol or is gone. */
bool mailbox_serve(struct mailbox *mailbox, struct fs *fs);

/* If so, call mailbox_serve again without sleeping. */
static inline bool mailbox_is_listening(const struct mailbox *mailbox)
{
	return mailbox->listening_until_ns;
}

void mailbox_release(struct mailbox *mailbox);

#endif
