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

struct locked_file *find_file(const struct fs *fs, const struct node *node, uint32_t kind)
{
	struct locked_file *file = node->is_locked ? LIST_FIRST(&fs->locked_files) : NULL;

	while (file && (file->node != node || file->kind != kind))
		file = LIST_NEXT(file, all);
	return file;
}

/* NULL past a limit. */
struct locked_file *file_for(struct fs *fs, struct node *node, uint32_t kind)
{
	struct locked_file *file = find_file(fs, node, kind);

	if (file || fs->locked_file_count >= fs->limits.locked_files)
		return file;
	file = xmalloc(sizeof(*file));
	*file = (struct locked_file){ .node = node, .kind = kind, .fd = -1 };
	LIST_INSERT_HEAD(&fs->locked_files, file, all);
	fs->locked_file_count++;
	node->is_locked = true;
	return file;
}

int set_on_host(const struct locked_file *file, uint32_t type, uint64_t start, uint64_t end)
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

void close_on_host(struct fs *fs, struct locked_file *file)
{
	if (file->fd < 0)
		return;

	/* The node's cached descriptor may be a twin of this one. */
	set_on_host(file, FILES_LOCK_NONE, 0, FILES_LOCK_END);
	close_fd(&file->fd);
	if (file->fd_writes)
		own_writer_closed(fs, file->node);
}

void file_free(struct fs *fs, struct locked_file *file)
{
	struct node *node = file->node;

	close_on_host(fs, file);
	LIST_REMOVE(file, all);
	node->is_locked = find_file(fs, node, !file->kind);
	fs->locked_file_count--;
	fs->lock_count -= file->ranges.count;
	free(file->ranges.items);
	free(file);
}

void locks_forget(struct fs *fs, struct node *node)
{
	for (uint32_t kind = 0; kind < FILES_LOCK_KINDS; kind++) {
		struct locked_file *file = find_file(fs, node, kind);

		if (file)
			file_free(fs, file);
	}
}
