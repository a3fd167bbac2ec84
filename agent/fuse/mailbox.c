#include "agent/fuse/mailbox.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "agent/fatal.h"
#include "util/clock.h"

#define FRAME_NUMBER_MASK ((UINT64_C(1) << 55) - 1)

#define WORTH_WAKING_THE_HOST (32 * KIB)

/* A nap costs more than most answers take. */
#define SPIN_NS 500000
#define SHORTEST_NAP_US 100
#define LONGEST_NAP_US 2000

/* The kernel moves even locked pages, but none that a pipe refers to. The pipe stays open. */
static bool keep_in_place(struct files_mailbox *mailbox)
{
	const struct iovec all = { mailbox, sizeof(*mailbox) };
	int ends[2];

	return mlock(mailbox, sizeof(*mailbox)) == 0 && pipe2(ends, O_CLOEXEC) == 0 &&
	       fcntl(ends[1], F_SETPIPE_SZ, sizeof(*mailbox)) > 0 &&
	       vmsplice(ends[1], &all, 1, SPLICE_F_NONBLOCK) == sizeof(*mailbox);
}

static bool find_frames(const struct files_mailbox *mailbox, uint64_t *frames)
{
	const size_t size = FILES_MAILBOX_PAGES * sizeof(*frames);
	AUTO(close) int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);

	if (sysconf(_SC_PAGESIZE) != FILES_PAGE ||
	    pread(pagemap, frames, size,
		  (off_t)((uintptr_t)mailbox / FILES_PAGE * sizeof(*frames))) != (ssize_t)size)
		return false;
	for (size_t i = 0; i < FILES_MAILBOX_PAGES; i++)
		frames[i] &= FRAME_NUMBER_MASK;
	return frames[0];
}

struct files_mailbox *mailbox_new(struct buf *offer)
{
	struct files_offer message = { .header = { sizeof(message), FILES_OFFER } };
	struct files_mailbox *mailbox = mmap(NULL, sizeof(*mailbox), PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (mailbox == MAP_FAILED)
		fatal("cannot start the relay");

	/* After a fork, a write would move a page. */
	if (madvise(mailbox, sizeof(*mailbox), MADV_DONTFORK) == 0 && keep_in_place(mailbox) &&
	    find_frames(mailbox, message.frames)) {
		mailbox->flags.mark = FILES_MAILBOX_MARK;
		buf_add(offer, &message, sizeof(message));
	}
	return mailbox;
}

bool mailbox_is_quicker(const struct files_mailbox *mailbox, size_t bytes)
{
	return __atomic_load_n(&mailbox->flags.open, __ATOMIC_ACQUIRE) &&
	       (bytes >= WORTH_WAKING_THE_HOST ||
		__atomic_load_n(&mailbox->flags.listening, __ATOMIC_ACQUIRE));
}

static bool is_answered(const struct files_mailbox *mailbox)
{
	return __atomic_load_n(&mailbox->flags.answered, __ATOMIC_ACQUIRE) == mailbox->flags.asked;
}

void mailbox_ask(struct files_mailbox *mailbox, void (*ring_bell)(void))
{
	__atomic_add_fetch(&mailbox->flags.asked, 1, __ATOMIC_SEQ_CST);
	if (!__atomic_load_n(&mailbox->flags.listening, __ATOMIC_SEQ_CST))
		ring_bell();
	for (int64_t end = clock_ns(CLOCK_MONOTONIC) + SPIN_NS; clock_ns(CLOCK_MONOTONIC) < end;)
		for (int i = 0; i < 1000; i++)
			if (is_answered(mailbox))
				return;
	for (unsigned nap = SHORTEST_NAP_US; !is_answered(mailbox);
	     nap = MIN(2 * nap, LONGEST_NAP_US))
		usleep(nap);
}
