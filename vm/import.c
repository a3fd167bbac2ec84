#include "vm/import.h"

#include <fcntl.h>
#include <inttypes.h>

#include "image/base.h"
#include "image/export.h"
#include "image/qcow2.h"
#include "image/rootfs.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/job.h"

#define TARGET "/mnt/import"
#define MAX_MODULES_TAR (512 * MIB)
#define MODULES_ROOM (512 * MIB)
#define SPARE_INODES 16384
#define BYTES_PER_INODE (16 * KIB)
#define BATCH_SIZE (256 * KIB)

/*
 * As in Quicksand's own images there are no metadata checksums, which are slow under emulation.
 * uninit_bg spares writing the inode tables, now and when the file system grows to a VM's disk.
 * The journal comes last, since it would only slow the unpacking.
 */
static const char make_file_system[] =
	"mke2fs -q -t ext4 -L rootfs -N \"$1\" -E lazy_itable_init,nodiscard "
	"-O ^has_journal,^metadata_csum,^metadata_csum_seed,^orphan_file,^64bit,uninit_bg /dev/vdb "
	"&& mkdir " TARGET " && mount -t ext4 -o noatime,noinit_itable /dev/vdb " TARGET;
static const char close_file_system[] =
	"umount " TARGET " && tune2fs -J size=32 /dev/vdb && sync /dev/vdb";

struct import {
	const struct store *store;
	const struct vm_options *options;
	const struct import_request *request;
	const char *entry;
	const struct rootfs *rootfs;
};

/* Joins the stream's many small parts into few writes. */
struct feed {
	struct job job;
	struct buf batch;
};

static bool feed_flush(struct feed *feed, struct err *err)
{
	bool sent = job_write(&feed->job, feed->batch.data, feed->batch.len, err);

	buf_truncate(&feed->batch, 0);
	return sent;
}

static bool feed_write(void *context, const void *data, size_t len, struct err *err)
{
	struct feed *feed = context;

	buf_add(&feed->batch, data, len);
	return feed->batch.len < BATCH_SIZE || feed_flush(feed, err);
}

static bool run_script(struct sandbox *sandbox, const char *action, const char *script,
		       const char *argument, struct err *err)
{
	AUTO(job_release) struct job job = { .action = action };

	return job_run_script(&job, sandbox, script, STRINGS(argument), NULL, err);
}

static bool fetch_modules(struct sandbox *sandbox, struct buf *tar, struct err *err)
{
	const struct process_spec spec = {
		.argv = STRINGS("tar", "-C", "/", "-c", "lib/modules"),
		.max_output = MAX_MODULES_TAR,
	};
	struct process_result result;

	if (!sandbox_run(sandbox, &spec, &(struct run_io){ .out = tar }, &result, err))
		return false;
	return result.exit_code == 0 ||
	       err_set(err, ERR_FAILED, "cannot read the kernel's modules");
}

static bool send_tree(struct sandbox *sandbox, const struct rootfs *rootfs, struct err *err)
{
	AUTO(buf_release) struct buf modules = { 0 };
	struct feed feed = { .job.action = "unpack the archive" };
	const struct tree_sink sink = { feed_write, &feed };
	const struct process_spec spec = { .argv = STRINGS("unpack", TARGET), .task = true };
	bool sent = fetch_modules(sandbox, &modules, err) &&
		    job_start(&feed.job, sandbox, spec, err) && rootfs_send(rootfs, &sink, err) &&
		    rootfs_send_modules(&modules, &sink, err) && rootfs_send_end(&sink, err) &&
		    feed_flush(&feed, err) && job_finish(&feed.job, err);

	job_release(&feed.job);
	buf_release(&feed.batch);
	return sent;
}

static bool make_disk(const struct import *import, const struct image *helper, const char *disk,
		      struct err *err)
{
	const struct rootfs *rootfs = import->rootfs;
	uint64_t needed = rootfs->disk_bytes + rootfs->disk_bytes / 4 + MODULES_ROOM;
	uint64_t size = (needed + GIB - 1) / GIB * GIB;
	AUTO(free) char *inodes =
		xasprintf("%" PRIu64, MAX(rootfs->members + SPARE_INODES, size / BYTES_PER_INODE));
	struct vm_options options = job_vm_options(import->options, helper);

	options.scratch_disk = disk;

	AUTO(close) int fd = open(disk, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return err_sys(err, errno, "cannot create %s", disk);
	if (!qcow2_create(fd, size, err))
		return false;

	AUTO(sandbox_stop) struct sandbox *sandbox = sandbox_start(&options, err);

	return sandbox &&
	       run_script(sandbox, "make the file system", make_file_system, inodes, err) &&
	       send_tree(sandbox, rootfs, err) &&
	       run_script(sandbox, "finish the file system", close_file_system, NULL, err);
}

static bool build_image(const char *staging, void *context, struct err *err)
{
	const struct import *import = context;
	const char *name = import->request->name;

	/* Again, now that the entry's lock is held. */
	if (!import_check_free(import->request, import->entry, err))
		return false;

	AUTO(image_close) struct image *helper = image_open(import->store, NULL, err);
	AUTO(free) char *kernel = path_join(staging, BASE_KERNEL);
	AUTO(free) char *initrd = path_join(staging, BASE_INITRD);
	AUTO(free) char *disk = path_join(staging, BASE_DISK);

	if (!helper)
		return false;

	const struct base_description description = {
		.name = name,
		.label = name,
		.distribution = import->rootfs->distribution,
		.arch = helper->arch,
	};

	/* Copies, so that the image outlives the cache. */
	return store_copy_file(helper->kernel, kernel, err) &&
	       store_copy_file(helper->initrd, initrd, err) &&
	       make_disk(import, helper, disk, err) && base_finish(staging, &description, err);
}

/* The archive is read twice, so what comes from a pipe is kept in a file. */
static int spool(int from, const char *name, const char *dir, struct err *err)
{
	if (!make_dirs(dir, err))
		return -1;

	AUTO(close) int file = os_unnamed_file(dir);
	AUTO(free) char *chunk = xmalloc(BATCH_SIZE);
	ssize_t got = 0;

	while (file >= 0 && (got = read_full(from, chunk, BATCH_SIZE)) > 0)
		if (!write_all(file, chunk, (size_t)got))
			break;
	if (file >= 0 && got == 0)
		return take_fd(&file);
	err_sys(err, errno, "cannot copy %s to %s", name, dir);
	return -1;
}

static int open_archive(const struct store *store, const char *path, const char *name,
			struct err *err)
{
	AUTO(close) int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					      : open(path, O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0) {
		err_sys(err, errno, "cannot read %s", name);
		return -1;
	}
	if (S_ISDIR(st.st_mode) || isatty(fd)) {
		err_set(err, ERR_INVALID, "%s is not a tar archive", name);
		err_hint(err, "for a folder: tar -C FOLDER -c . | esq image import - --name NAME");
		return -1;
	}
	return S_ISREG(st.st_mode) ? take_fd(&fd) : spool(fd, name, store->state, err);
}

static char *import_rootfs(const struct store *store, const struct vm_options *options,
			   const struct import_request *request, struct err *err)
{
	if (!request->name) {
		err_set(err, ERR_USAGE, "an image of a root file system needs a --name");
		return NULL;
	}
	if (!base_check_new_name(request->name, err))
		return NULL;

	AUTO(free) char *entry = base_entry(store, request->name, arch_host());
	AUTO(rootfs_release) struct rootfs rootfs = { request->fd, request->shown };
	struct import import = { store, options, request, entry, &rootfs };

	if (!import_check_free(request, entry, err) || !rootfs_survey(&rootfs, err))
		return NULL;
	report_note("importing %" PRIu64 " files (%s)", rootfs.members,
		    format_size(rootfs.content_bytes).text);
	return store_replace(entry, build_image, &import, err) ? take_ptr(&entry) : NULL;
}

char *import_image(const struct store *store, const struct vm_options *options, const char *path,
		   const char *name, bool replace, struct err *err)
{
	const char *shown = streq(path, "-") ? "the standard input" : path;
	AUTO(close) int fd = open_archive(store, path, shown, err);
	const struct import_request request = { fd, shown, name, replace };

	if (fd < 0)
		return NULL;
	return export_detect(fd) ? export_import(store, &request, err)
				 : import_rootfs(store, options, &request, err);
}
