#include "vm/mounts/mailbox.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "util/clock.h"
#include "util/report.h"
#include "vm/mounts/abi.h"

#define REQUESTS_BEFORE_OPENING 16

/* Longer than a busy emulated program takes between two file calls. */
#define LISTEN_NS (2 * NS_PER_MS)

/* Listening pays only with a core to spare, so we keep an account of it and rest when in debt. */
#define GAIN_PER_REQUEST_NS (NS_PER_MS / 2)
#define FIRST_GAIN_NS (4 * NS_PER_MS)
#define GAIN_MAX_NS (50 * NS_PER_MS)
#define LOST_CPU_NS (NS_PER_MS / 10)
#define REST_NS (100 * NS_PER_MS)

/* Most requests fit in this much. */
#define FIRST_READ 512

#define AT(member) offsetof(struct files_mailbox, member)

void mailbox_allow(struct mailbox *mailbox, const struct arch *arch, pid_t qemu, int memory_file,
		   size_t memory_pages)
{
	mailbox->memory = (struct guest_memory){ .pid = qemu, .pages = memory_pages };
	mailbox->memory_file = fcntl(memory_file, F_DUPFD_CLOEXEC, 0);
	mailbox->arch = arch;
	mailbox->state = MAILBOX_ALLOWED;
}

void mailbox_release(struct mailbox *mailbox)
{
	if (mailbox->state != MAILBOX_UNUSED)
		close_fd(&mailbox->memory_file);
	free(mailbox->pages);
	buf_release(&mailbox->request);
	buf_release(&mailbox->reply);
	*mailbox = (struct mailbox){ 0 };
}

/* The guest sees each of these done before the next begins. */
static bool copy(const struct mailbox *mailbox, enum guest_copy way, size_t at, void *data,
		 size_t len)
{
	atomic_thread_fence(memory_order_seq_cst);
	return guest_memory_copy(&mailbox->memory, way, mailbox->pages, at, data, len);
}

static bool set_flag(const struct mailbox *mailbox, size_t at, uint32_t value)
{
	return copy(mailbox, COPY_TO_GUEST, at, &value, sizeof(value));
}

static bool take_frames(struct mailbox *mailbox, const uint64_t *frames)
{
	size_t total = mailbox->memory.pages;

	mailbox->pages = xcalloc(FILES_MAILBOX_PAGES, sizeof(*mailbox->pages));
	for (size_t i = 0; i < FILES_MAILBOX_PAGES; i++) {
		uint64_t offset =
			mailbox->arch->ram_offset(frames[i] * FILES_PAGE, total * FILES_PAGE);

		mailbox->pages[i] = offset / FILES_PAGE;
		if (mailbox->pages[i] >= total)
			return false;
	}
	return true;
}

/* The mark is missing on a machine whose memory is laid out in another way. */
static void open_mailbox(struct mailbox *mailbox, const struct files_offer *offer)
{
	struct guest_memory *memory = &mailbox->memory;
	struct err err = { .message = "it is not where the guest says" };
	struct files_flags flags;

	if (guest_memory_find(memory, memory->pid, mailbox->memory_file, memory->pages, &err) &&
	    take_frames(mailbox, offer->frames) &&
	    copy(mailbox, COPY_FROM_GUEST, AT(flags), &flags, sizeof(flags)) &&
	    flags.mark == FILES_MAILBOX_MARK && set_flag(mailbox, AT(flags.listening), false) &&
	    set_flag(mailbox, AT(flags.open), true)) {
		report_debug("file requests now come through the guest's memory");
		mailbox->state = MAILBOX_OPEN;
		mailbox->gain_ns = FIRST_GAIN_NS;
		return;
	}
	report_debug("cannot use the mailbox for file requests: %s", err.message);
	mailbox_release(mailbox);
}

/* The guest can change its copy at any time, so only ours is judged. */
static bool read_request(struct mailbox *mailbox)
{
	char *data = buf_reserve(&mailbox->request, FILES_MESSAGE_MAX);
	uint32_t len;

	if (!copy(mailbox, COPY_FROM_GUEST, AT(request), data, FIRST_READ))
		return false;
	memcpy(&len, data, sizeof(len));
	if (len < sizeof(struct in_header) || len > FILES_MESSAGE_MAX)
		return false;
	if (len > FIRST_READ && !copy(mailbox, COPY_FROM_GUEST, AT(request) + FIRST_READ,
				      data + FIRST_READ, len - FIRST_READ))
		return false;
	buf_commit(&mailbox->request, len);
	return true;
}

static bool answer(struct mailbox *mailbox, struct fs *fs, uint32_t number)
{
	struct buf *reply = &mailbox->reply;
	const uint32_t no_reply = 0;

	buf_truncate(&mailbox->request, 0);
	buf_truncate(reply, 0);
	if (!read_request(mailbox))
		return false;
	fs_serve_one(fs, mailbox->request.data, reply);
	if (!reply->len)
		buf_add(reply, &no_reply, sizeof(no_reply));
	if (mailbox_is_listening(mailbox))
		mailbox->gain_ns = MIN(mailbox->gain_ns + GAIN_PER_REQUEST_NS, GAIN_MAX_NS);
	return copy(mailbox, COPY_TO_GUEST, AT(reply), reply->data, reply->len) &&
	       set_flag(mailbox, AT(flags.answered), number);
}

static bool should_stop_listening(struct mailbox *mailbox)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	bool in_vain = now > mailbox->listening_until_ns;

	if (now - mailbox->polled_at_ns > LOST_CPU_NS)
		mailbox->gain_ns -= now - mailbox->polled_at_ns;
	else if (in_vain)
		mailbox->gain_ns -= LISTEN_NS;
	if (mailbox->gain_ns >= 0)
		return in_vain;
	mailbox->gain_ns = FIRST_GAIN_NS;
	mailbox->resting_until_ns = now + REST_NS;
	return true;
}

/* One request, by either way, is likely to be followed by another. */
static bool listen_for_more(struct mailbox *mailbox, const struct fs *fs)
{
	bool was_listening = mailbox_is_listening(mailbox);
	int64_t now = mailbox->polled_at_ns = clock_ns(CLOCK_MONOTONIC);

	if (mailbox->requests_seen != fs->requests && now >= mailbox->resting_until_ns)
		mailbox->listening_until_ns = now + LISTEN_NS;
	mailbox->requests_seen = fs->requests;
	return was_listening == mailbox_is_listening(mailbox) ||
	       set_flag(mailbox, AT(flags.listening), true);
}

static bool serve_open(struct mailbox *mailbox, struct fs *fs)
{
	struct files_flags flags;

	/* The flag goes first: a request made before that is then found below. */
	if (mailbox_is_listening(mailbox) && should_stop_listening(mailbox)) {
		mailbox->listening_until_ns = 0;
		if (!set_flag(mailbox, AT(flags.listening), false))
			return false;
	}
	if (!copy(mailbox, COPY_FROM_GUEST, AT(flags), &flags, sizeof(flags)))
		return false;
	if (flags.asked != flags.answered && fs->out.len < FS_BACKLOG_MAX &&
	    !answer(mailbox, fs, flags.asked))
		return false;
	return listen_for_more(mailbox, fs);
}

bool mailbox_serve(struct mailbox *mailbox, struct fs *fs)
{
	if (mailbox->state == MAILBOX_ASKED_FOR && fs->offer)
		open_mailbox(mailbox, fs->offer);
	return mailbox->state != MAILBOX_OPEN || serve_open(mailbox, fs);
}

void mailbox_ask_for(struct mailbox *mailbox, struct fs *fs)
{
	if (mailbox->state != MAILBOX_ALLOWED || fs->requests < REQUESTS_BEFORE_OPENING)
		return;
	fs_order(fs, FILES_MAKE_OFFER, 0, 0, NULL);
	mailbox->state = MAILBOX_ASKED_FOR;
}
