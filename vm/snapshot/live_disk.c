#include "vm/snapshot/live_disk.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>

#include "image/layers.h"
#include "image/qcow2.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "vm/snapshot/merge.h"

#define OWN_LAYERS_LIMIT 16
#define EARLIER_QEMU_WAIT_MS 15000

bool live_disk_open_image(struct live_disk *disk, const struct image *image, struct err *err)
{
	disk->image_layers = image->layers.count;
	return fdlist_open(&disk->files, strlist_vector(&image->layers), err);
}

bool live_disk_share_image(struct live_disk *disk, const struct live_disk *other, struct err *err)
{
	disk->image_layers = other->image_layers;
	for (size_t i = 0; i < other->image_layers; i++) {
		fdlist_add(&disk->files, fcntl(other->files.fds[i], F_DUPFD_CLOEXEC, 0));
		if (disk->files.fds[i] < 0)
			return err_sys(err, errno, "cannot open the image's disk");
	}
	return true;
}

/* QEMU shares the lock, so it also shows that of a killed owner to have ended. */
static bool lock_for_writing(int fd)
{
	int64_t deadline = now_ms() + EARLIER_QEMU_WAIT_MS;

	while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || !ms_until(deadline))
			return false;
		poll(NULL, 0, 5);
	}
	return true;
}

static int open_layer(const char *path, bool writable, struct err *err)
{
	AUTO(close) int fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);

	if (fd >= 0 && (!writable || lock_for_writing(fd)))
		return take_fd(&fd);
	if (errno == EWOULDBLOCK)
		err_set(err, ERR_CONFLICT, "another process is writing %s", path);
	else
		err_sys(err, errno, "cannot open %s", path);
	return -1;
}

bool live_disk_add_dir(struct live_disk *disk, const char *dir, struct err *err)
{
	if (!layers_list(dir, &disk->paths, err))
		return false;
	if (!disk->paths.count)
		return err_set(err, ERR_INVALID, "%s is damaged: it has no disk layer", dir);
	for (size_t i = 0; i < disk->paths.count; i++) {
		int fd = open_layer(disk->paths.items[i], i + 1 == disk->paths.count, err);

		if (fd < 0)
			return false;
		fdlist_add(&disk->files, fd);
	}
	return true;
}

void live_disk_warn_of_damage(const struct live_disk *disk)
{
	for (size_t i = 0; i < disk->paths.count; i++)
		if (qcow2_is_cut_short(disk->files.fds[disk->image_layers + i]))
			report_warning("%s is cut short, so the guest's files may be damaged",
				       disk->paths.items[i]);
}

bool live_disk_add_unnamed(struct live_disk *disk, const char *frozen, uint64_t bytes,
			   const char *dir, struct err *err)
{
	if (!fdlist_open(&disk->files, STRINGS(frozen), err) || !make_dirs(dir, err))
		return false;

	int top = os_unnamed_file(dir);

	if (top < 0)
		return err_sys(err, errno, "cannot make the VM's disk in %s", dir);
	fdlist_add(&disk->files, top);
	return qcow2_create(top, bytes, err);
}

void live_disk_moved(struct live_disk *disk, const char *dir)
{
	for (size_t i = 0; i < disk->paths.count; i++) {
		AUTO(free) char *old = disk->paths.items[i];

		disk->paths.items[i] = path_join(dir, path_name(old));
	}
}

static int top_file(const struct live_disk *disk)
{
	return disk->files.fds[disk->files.count - 1];
}

bool live_disk_freeze(struct live_disk *disk, struct machine *machine, uint64_t *bytes,
		      struct err *err)
{
	const char *top_path = disk->paths.items[disk->paths.count - 1];
	AUTO(free) char *dir = path_parent(top_path);
	uint64_t virtual_bytes;

	if (qcow2_is_empty(top_file(disk)))
		return true;
	if (!qcow2_inspect(top_file(disk), &virtual_bytes, err))
		return false;

	/* Should we die now, an empty layer on top changes nothing. */
	AUTO(free) char *path = layers_add_empty(dir, virtual_bytes, err);
	AUTO(close) int layer = path ? open_layer(path, true, err) : -1;
	AUTO(close) int reader = layer < 0 ? -1 : open_layer(path, false, err);

	if (reader < 0 || !machine_push_layer(machine, layer, reader, err)) {
		/* A QEMU that did not answer may yet write to it. */
		if (path && err->kind != ERR_TIMEOUT)
			unlink(path);
		return false;
	}
	*bytes += tree_size(top_path);
	fdlist_add(&disk->files, take_fd(&layer));
	strlist_add_owned(&disk->paths, take_ptr(&path));
	return true;
}

/* The merged layer takes the name of the highest that it stands for. */
static bool write_merged(const struct merge *merge, int merged, const char *unfinished,
			 const char *path, struct err *err)
{
	AUTO(free) char *dir = path_parent(path);

	if (merged >= 0 && !merge_into(merge, merged, err))
		return false;
	if (merged < 0 || !os_sync(merged) || rename(unfinished, path) < 0)
		return err_sys(err, errno, "cannot write %s", path);
	return sync_path(dir, err);
}

static bool merge_frozen(struct live_disk *disk, struct machine *machine,
			 const struct qemu_install *qemu, size_t own_kept, struct err *err)
{
	size_t kept = disk->image_layers + own_kept, frozen = disk->files.count - 1;
	const struct merge merge = { qemu, { disk->files.fds, frozen }, kept };
	const char *path = disk->paths.items[disk->paths.count - 2];
	AUTO(free) char *dir = path_parent(path);
	AUTO(free) char *unfinished = path_join(dir, ".merged");
	AUTO(close) int merged = open(unfinished, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (!write_merged(&merge, merged, unfinished, path, err)) {
		unlink(unfinished);
		return false;
	}
	close_fd(&merged);
	merged = open_layer(path, false, err);
	if (merged < 0 || !machine_replace_layers(machine, kept, merged, err))
		return false;
	fdlist_remove(&disk->files, kept, frozen - kept - 1);
	close(disk->files.fds[kept]);
	disk->files.fds[kept] = take_fd(&merged);
	while (disk->paths.count > own_kept + 2) {
		unlink(disk->paths.items[own_kept]);
		strlist_remove(&disk->paths, own_kept);
	}
	return true;
}

bool live_disk_shorten(struct live_disk *disk, struct machine *machine,
		       const struct qemu_install *qemu, struct err *err)
{
	size_t frozen = disk->paths.count - 1;
	AUTO(free) uint64_t *sizes = xcalloc(frozen + 1, sizeof(*sizes));

	for (size_t i = 0; i < frozen; i++)
		sizes[i] = tree_size(disk->paths.items[i]);

	size_t kept = layers_to_keep(sizes, frozen, OWN_LAYERS_LIMIT);

	return kept == frozen || merge_frozen(disk, machine, qemu, kept, err);
}

bool live_disk_is_overgrown(const struct live_disk *disk)
{
	return disk->paths.count > OWN_LAYERS_LIMIT + OWN_LAYERS_LIMIT / 2;
}

void live_disk_add_used_ranges(const struct live_disk *disk, struct buf *ranges)
{
	AUTO(free) bool *used = xcalloc(QCOW2_MAX_BYTES / MIB + 1, sizeof(*used));

	for (size_t i = 1; i < disk->files.count; i++)
		qcow2_mark_data(disk->files.fds[i], used);
	for (size_t first = 0, end = 0; end <= QCOW2_MAX_BYTES / MIB; end++) {
		if (used[end])
			continue;
		if (first < end)
			buf_printf(ranges, "%zu %zu\n", first, end - first);
		first = end + 1;
	}
}

void live_disk_release(struct live_disk *disk)
{
	fdlist_close(&disk->files);
	strlist_release(&disk->paths);
}
