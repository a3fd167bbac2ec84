/* Which nodes are watched, and which directories are polled instead (changes.h). */
#include "util/clock.h"
#include "vm/mounts/changes.h"

/* Files get one in so many of our watches, since directories need them more. */
#define FILE_WATCH_SHARE 4

bool needs_full_sweep(const struct node *dir)
{
	return dir->watch < 0 || dir->unchecked;
}

void poll_dir(struct fs *fs, struct node *dir)
{
	if (!dir->polled)
		LIST_INSERT_HEAD(&fs->polled, dir, in_polled);
	dir->polled = true;
	if (needs_full_sweep(dir) && fs->sweep_at == NO_DEADLINE)
		fs->sweep_at = now_ms() + SWEEP_INTERVAL_MS;
}

void stop_polling(struct node *dir)
{
	if (dir->polled)
		LIST_REMOVE(dir, in_polled);
	dir->polled = false;
}

void mark_unchecked(struct fs *fs, struct node *dir)
{
	dir->unchecked = true;
	poll_dir(fs, dir);
}

void watch_dir(struct fs *fs, struct node *dir, int fd)
{
	if (dir->watch >= 0)
		return;
	if (fd >= 0 && fs->watcher >= 0 && fs->by_watch.count < fs->limits.watches)
		dir->watch = host_watch(fs->watcher, fd);
	if (dir->watch >= 0)
		table_add(&fs->by_watch, &dir->by_watch, (uint64_t)dir->watch);
	else
		poll_dir(fs, dir);
}

void watch_file(const struct dir *dir, const char *name, struct node *file, struct host_stat *st)
{
	struct fs *fs = dir->fs;
	struct host_stat now;

	if (file->watch >= 0 || node_is_dir(file) || dir->node->watch < 0 ||
	    fs->file_watches >= fs->limits.watches / FILE_WATCH_SHARE ||
	    fs->by_watch.count >= fs->limits.watches)
		return;
	file->watch = host_watch_file(fs->watcher, dir->fd, name);
	if (file->watch < 0)
		return;
	table_add(&fs->by_watch, &file->by_watch, (uint64_t)file->watch);
	fs->file_watches++;
	if (host_stat(dir->fd, name, &now) && node_is(fs, file, &now))
		*st = now;
	else
		unwatch(fs, file);
}

void unwatch(struct fs *fs, struct node *node)
{
	stop_polling(node);
	if (node->watch < 0)
		return;
	table_remove(&fs->by_watch, &node->by_watch);
	fs->file_watches -= !node_is_dir(node);

	/* Shares that overlap have a node each for one watch. */
	if (fs->watcher >= 0 && !table_find(&fs->by_watch, (uint64_t)node->watch))
		host_unwatch(fs->watcher, node->watch);
	node->watch = -1;
}
