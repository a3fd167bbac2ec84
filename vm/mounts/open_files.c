/* The descriptors that nodes keep from one request to the next. */
#include "util/clock.h"
#include "vm/mounts/own.h"

#define WRITER_LIFE_MS 50

static struct file_list *list_of(struct fs *fs, const struct node *node)
{
	return node->fd_keeps_removed ? &fs->removed_files : &fs->cached_files;
}

static void leave_list(struct fs *fs, struct node *node)
{
	TAILQ_REMOVE(&list_of(fs, node)->nodes, node, in_file_list);
	list_of(fs, node)->count--;
}

static void join_list(struct fs *fs, struct node *node, bool keeps_removed)
{
	size_t limit = keeps_removed ? fs->limits.removed_files : fs->limits.cached_files;

	node->fd_keeps_removed = keeps_removed;

	struct file_list *list = list_of(fs, node);

	if (list->count >= limit)
		file_close(fs, TAILQ_FIRST(&list->nodes));
	TAILQ_INSERT_TAIL(&list->nodes, node, in_file_list);
	list->count++;
}

void file_note_use(struct fs *fs, struct node *node)
{
	leave_list(fs, node);
	join_list(fs, node, node->fd_keeps_removed);
}

void file_close(struct fs *fs, struct node *node)
{
	if (node->fd < 0)
		return;
	leave_list(fs, node);
	close_fd(&node->fd);
	if (node->fd_writes)
		own_writer_closed(fs, node);
}

void file_adopt(struct fs *fs, struct node *node, int fd, bool writes)
{
	file_close(fs, node);
	node->fd = fd;
	node->fd_writes = writes;
	join_list(fs, node, false);
	if (writes && fs->close_at == NO_DEADLINE)
		fs->close_at = now_ms() + WRITER_LIFE_MS;
}

void file_keep_removed(struct fs *fs, struct node *node)
{
	if (!LIST_EMPTY(&node->names)) {
		file_close(fs, node);
		return;
	}
	node->removed = true;
	if (node->fd >= 0) {
		leave_list(fs, node);
		join_list(fs, node, true);
	}
}

static void close_cached(struct fs *fs, bool writers_only)
{
	for (struct node *node = TAILQ_FIRST(&fs->cached_files.nodes), *next; node; node = next) {
		struct host_stat st;

		next = TAILQ_NEXT(node, in_file_list);

		/* What the host deleted could not be opened again. */
		if ((node->fd_writes || !writers_only) && host_stat(node->fd, "", &st) && st.nlink)
			file_close(fs, node);
	}
}

void files_close_writers(struct fs *fs)
{
	close_cached(fs, true);
	fs->close_at = NO_DEADLINE;
}

void files_close_linked(struct fs *fs)
{
	close_cached(fs, false);
}
