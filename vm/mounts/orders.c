/* What the server tells the relay to do (mux/files.h). */
#include <string.h>

#include "vm/mounts/fs.h"

/* Acknowledgements along the way show how far the guest has got. */
#define ORDERS_PER_SYNC 128

static void append_order(struct fs *fs, struct files_order order, const char *const *texts)
{
	order.len = sizeof(order);
	for (size_t i = 0; texts && texts[i]; i++)
		order.len += (uint32_t)strlen(texts[i]) + 1;
	buf_add(&fs->out, &order, sizeof(order));
	for (size_t i = 0; texts && texts[i]; i++)
		buf_add(&fs->out, texts[i], strlen(texts[i]) + 1);
}

void fs_order(struct fs *fs, enum files_order_type type, uint64_t node, uint64_t value,
	      const char *const *texts)
{
	append_order(fs, (struct files_order){ .type = type, .node = node, .value = value }, texts);
	if (FILES_LANE_OF(type) != FILES_LANE_CACHE)
		return;
	fs->last_token++;
	if (type != FILES_RAISE_EVENT) {
		fs->needs_sync = true;
		fs->last_drop = fs->last_token;
	}
	if (fs->last_token - fs->awaited[FILES_LANE_CACHE] >= ORDERS_PER_SYNC)
		fs_order_awaited(fs, FILES_SYNC, 0, NULL);
}

void fs_order_awaited(struct fs *fs, enum files_order_type type, uint64_t value,
		      const char *const *texts)
{
	struct files_order order = { .type = type, .token = ++fs->last_token, .value = value };

	fs->awaited[FILES_LANE_OF(type)] = order.token;
	append_order(fs, order, texts);
}

void fs_ask_to_confirm(struct fs *fs)
{
	if (fs->last_drop > fs->awaited[FILES_LANE_CACHE])
		fs_order_awaited(fs, FILES_SYNC, 0, NULL);
}
