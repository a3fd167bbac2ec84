/* The table of locked files, and the descriptors through which the host holds their locks. */
#include <strings.h>

#include "util/text.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/own.h"

bool is_lock_name(const char *name)
{
	const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;

	return !strcasecmp(last, "lock") || !strcasecmp(last, "lck") || streq(last, "wlock");
}

struct locked_file *locked_file_find(const struct fs *fs, const struct node *node, uint32_t kind)
{
	struct locked_file *file = node->is_locked ? LIST_FIRST(&fs->locked_files) : NULL;

	while (file && (file->node != node || file->kind != kind))
		file = LIST_NEXT(file, all);
	return file;
}

struct locked_file *locked_file_get(struct fs *fs, struct node *node, uint32_t kind)
{
	struct locked_file *file = locked_file_find(fs, node, kind);

	if (file || fs->locked_file_count >= fs->limits.locked_files)
		return file;
	file = xmalloc(sizeof(*file));
	*file = (struct locked_file){ .node = node, .kind = kind, .fd = -1 };
	LIST_INSERT_HEAD(&fs->locked_files, file, all);
	fs->locked_file_count++;
	node->is_locked = true;
	return file;
}

int locked_file_set(const struct locked_file *file, uint32_t type, uint64_t start, uint64_t end)
{
	const struct files_lock lock = {
		.start = start, .end = end, .type = type, .kind = file->kind
	};

	if (host_lock(file->fd, &lock))
		return 0;

	/* Where the host's file system has no locks, none of its programs holds one. */
	if (errno == ENOTSUP || errno == ENOSYS)
		return 0;
	return errno == EAGAIN || errno == EACCES ? EAGAIN : ENOLCK;
}

void locked_file_close(struct fs *fs, struct locked_file *file)
{
	if (file->fd < 0)
		return;

	/* The node's cached descriptor may be a twin of this one. */
	locked_file_set(file, FILES_LOCK_NONE, 0, FILES_LOCK_END);
	close_fd(&file->fd);
	if (file->fd_writes)
		own_writer_closed(fs, file->node);
}

void locked_file_free(struct fs *fs, struct locked_file *file)
{
	struct node *node = file->node;

	locked_file_close(fs, file);
	LIST_REMOVE(file, all);
	node->is_locked = locked_file_find(fs, node, !file->kind);
	fs->locked_file_count--;
	fs->lock_count -= file->ranges.count;
	free(file->ranges.items);
	free(file);
}

void locks_forget(struct fs *fs, struct node *node)
{
	for (uint32_t kind = 0; kind < FILES_LOCK_KINDS; kind++) {
		struct locked_file *file = locked_file_find(fs, node, kind);

		if (file)
			locked_file_free(fs, file);
	}
}
