#include "vm/mounts/delayed.h"

#include <string.h>

#include "util/clock.h"
#include "vm/mounts/nodes.h"

#define MOUNT_PATIENCE_MS 10000
#define LISTING_PATIENCE_MS 250
#define DELAYED_BYTES_MAX (64 * KIB)

/* In the server's delayed_replies, each is followed by its reply. */
struct delayed {
	uint64_t awaited;
	int64_t deadline;
	size_t len;
};

bool delay_reply(struct fs *fs, uint64_t awaited, const struct buf *reply)
{
	int64_t patience = awaited == AWAIT_MOUNTS ? MOUNT_PATIENCE_MS : LISTING_PATIENCE_MS;
	const struct delayed delayed = { awaited, now_ms() + patience, reply->len };

	if (fs->delayed_replies.len > DELAYED_BYTES_MAX)
		return false;
	buf_add(&fs->delayed_replies, &delayed, sizeof(delayed));
	buf_add(&fs->delayed_replies, reply->data, reply->len);
	fs->release_at = MIN(fs->release_at, delayed.deadline);
	return true;
}

static void release(struct fs *fs, uint64_t awaited, int64_t due)
{
	AUTO(buf_release) struct buf all = fs->delayed_replies;
	struct delayed delayed;

	fs->delayed_replies = (struct buf){ 0 };
	fs->release_at = NO_DEADLINE;
	for (; all.len; buf_consume(&all, sizeof(delayed) + delayed.len)) {
		memcpy(&delayed, all.data, sizeof(delayed));
		if (delayed.awaited != awaited && delayed.deadline > due) {
			buf_add(&fs->delayed_replies, all.data, sizeof(delayed) + delayed.len);
			fs->release_at = MIN(fs->release_at, delayed.deadline);
			continue;
		}

		struct node *dir = node_by_id(fs, delayed.awaited);

		if (dir)
			dir->awaits_listing = false;
		buf_add(&fs->out, all.data + sizeof(delayed), delayed.len);
	}
}

void release_replies(struct fs *fs, uint64_t awaited)
{
	release(fs, awaited, now_ms());
}

void release_all_replies(struct fs *fs)
{
	release(fs, AWAIT_NOTHING, NO_DEADLINE);
}
