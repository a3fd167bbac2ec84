/* Checks what the guest has changed against what the host now has (own.h). */
#include "util/clock.h"
#include "vm/mounts/changes.h"
#include "vm/mounts/own.h"

void own_end_request(struct fs *fs, bool failed)
{
	uint64_t changed = fs->own.content_of ? fs->own.content_of : fs->own.attributes_of;

	/* The guest takes it that nothing was done. */
	if (failed && node_by_id(fs, changed))
		drop_cached(fs, node_by_id(fs, changed));
	if (fs->own.attributes_of || fs->own.content_of || fs->own.names[0].dir)
		fs_read_changes(fs);

	/* The host's event may be about the file that has just lost that name. */
	for (size_t i = 0; i < ARRAY_SIZE(fs->own.names); i++) {
		struct node *node = node_by_id(fs, fs->own.names[i].node);

		if (node && fs->own.names[i].contested)
			drop_cached(fs, node);
	}
	fs->own = (struct own_change){ 0 };
}

static bool has_what_was_written(struct fs *fs, struct node *node)
{
	char block[16 * KIB];
	uint64_t digest = 0, done = 0;
	ssize_t len = 0;

	if (node->digest_len != node->stamp.size || !(node->stamp.mode & S_IRUSR) ||
	    file_open(fs, node, false))
		return false;
	while (done <= node->digest_len &&
	       (len = pread(node->fd, block, sizeof(block), (off_t)done)) > 0) {
		digest = own_digest_more(digest, block, (size_t)len);
		done += (uint64_t)len;
	}
	return !len && done == node->digest_len && digest == node->digest;
}

void own_settle(struct fs *fs)
{
	if (!LIST_EMPTY(&fs->unsettled)) {
		files_close_writers(fs);
		fs_read_changes(fs);
	}
	for (struct node *node; (node = LIST_FIRST(&fs->unsettled));) {
		/* A program may be running from it, and could not get its pages again. */
		bool is_gone = LIST_EMPTY(&node->names) && !node_is_root(node);
		bool grew = node->overtaken && !node_is_dir(node);
		bool in_doubt = !is_gone && (node->overtaken ||
					     (node->written && !has_what_was_written(fs, node)));

		own_forget(node);
		node->closed_writer = false;
		if (in_doubt)
			drop_cached(fs, node);
		if (in_doubt && grew)
			notice_growth(fs, node);
	}
	fs->settle_at = NO_DEADLINE;
}
