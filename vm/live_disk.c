#include "vm/live_disk.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include "image/layers.h"
#include "image/qcow2.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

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

	if (layer < 0 || !machine_push_layer(machine, layer, err)) {
		if (path)
			unlink(path);
		return false;
	}
	*bytes += tree_size(top_path);
	fdlist_add(&disk->files, take_fd(&layer));
	strlist_add_owned(&disk->paths, take_ptr(&path));
	return true;
}

bool live_disk_shorten(struct live_disk *disk, struct machine *machine, struct err *err)
{
	size_t frozen = disk->paths.count - 1;
	AUTO(free) uint64_t *sizes = xcalloc(frozen + 1, sizeof(*sizes));

	for (size_t i = 0; i < frozen; i++)
		sizes[i] = tree_size(disk->paths.items[i]);

	size_t kept = layers_to_keep(sizes, frozen, OWN_LAYERS_LIMIT);

	if (kept == frozen)
		return true;
	if (!machine_absorb_layers(machine, disk->image_layers + kept, err))
		return false;

	/* Until the top layer is safely on the host's disk, the files must stay beneath it. */
	bool synced = machine_flush_disk(machine, err) &&
		      (os_sync(top_file(disk)) || err_sys(err, errno, "cannot sync the disk"));

	fdlist_remove(&disk->files, disk->image_layers + kept, frozen - kept);
	while (disk->paths.count > kept + 1) {
		if (synced)
			unlink(disk->paths.items[kept]);
		strlist_remove(&disk->paths, kept);
	}
	return synced;
}

void live_disk_release(struct live_disk *disk)
{
	fdlist_close(&disk->files);
	strlist_release(&disk->paths);
}
