#include "vm/build/import_disk.h"

#include <fcntl.h>
#include <inttypes.h>

#include "image/qcow2.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/build/setup.h"

#define MAX_MODULES_TAR (512 * MIB)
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
	"&& mkdir " IMPORT_ROOT " && mount -t ext4 -o noatime,noinit_itable /dev/vdb " IMPORT_ROOT;
static const char close_file_system[] =
	"umount " IMPORT_ROOT " && tune2fs -J size=32 /dev/vdb && sync /dev/vdb";
static const char open_file_system[] =
	"mkdir " IMPORT_ROOT " && mount -t ext4 /dev/vdb " IMPORT_ROOT " && resize2fs /dev/vdb";

/* Joins the stream's many small parts into few writes. */
struct feed {
	struct setup setup;
	struct buf batch;
};

static bool feed_flush(struct feed *feed, struct err *err)
{
	bool sent = setup_write(&feed->setup, feed->batch.data, feed->batch.len, err);

	buf_truncate(&feed->batch, 0);
	return sent;
}

static bool feed_write(void *context, const void *data, size_t len, struct err *err)
{
	struct feed *feed = context;

	buf_add(&feed->batch, data, len);
	return feed->batch.len < BATCH_SIZE || feed_flush(feed, err);
}

static bool fetch_modules(struct vm *vm, struct buf *tar, struct err *err)
{
	const struct process_spec spec = {
		.argv = STRINGS("tar", "-C", "/", "-c", "lib/modules"),
		.max_output = MAX_MODULES_TAR,
	};
	struct process_result result;

	if (!vm_run(vm, &spec, &(struct run_io){ .out = tar }, &result, err))
		return false;
	return result.exit_code == 0 ||
	       err_set(err, ERR_FAILED, "cannot read the kernel's modules");
}

/* rootfs and workdir may be NULL. */
static bool send_tree(struct vm *vm, const struct rootfs *rootfs, const char *workdir,
		      struct err *err)
{
	AUTO(buf_release) struct buf modules = { 0 };
	struct feed feed = { .setup.action = "unpack the files" };
	const struct tree_sink sink = { feed_write, &feed };
	const struct process_spec spec = {
		.argv = STRINGS("unpack", IMPORT_ROOT, workdir),
		.task = true,
	};
	bool sent = fetch_modules(vm, &modules, err) && setup_start(&feed.setup, vm, spec, err) &&
		    (!rootfs || rootfs_send(rootfs, &sink, err)) &&
		    rootfs_send_modules(&modules, &sink, err) && rootfs_send_end(&sink, err) &&
		    feed_flush(&feed, err) && setup_finish(&feed.setup, err);

	setup_release(&feed.setup);
	buf_release(&feed.batch);
	return sent;
}

/* The image gets the helper's kernel. A container states its CPU, and that was checked. */
static bool open_helper(struct draft *draft, const struct rootfs *rootfs, struct err *err)
{
	const struct arch *arch = rootfs && !rootfs->layered ? rootfs->arch : NULL;
	struct store borrowed = *draft->store;

	if (arch && !image_check_arch(draft->store, rootfs->name, arch, err))
		return false;
	if (arch)
		borrowed.arch = arch;
	return (draft->helper = image_open(&borrowed, NULL, err));
}

static struct vm *start_helper(struct draft *draft, const struct network_options *network,
			       struct err *err)
{
	struct vm_options options = setup_vm_options(draft->options, draft->helper);

	options.scratch_disk = draft->disk;
	if (network)
		options.network = *network;
	return vm_start(&options, err);
}

static bool create_disk(const char *path, uint64_t size, struct err *err)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return fd < 0 ? err_sys(err, errno, "cannot create %s", path) : qcow2_create(fd, size, err);
}

bool import_disk_make(struct draft *draft, const struct rootfs *rootfs,
		      const struct import_step *step, struct err *err)
{
	uint64_t needed = rootfs->disk_bytes + rootfs->disk_bytes / 4 + IMPORT_MODULES_ROOM +
			  (step ? step->room_bytes : 0);
	uint64_t size =
		step && step->disk_bytes ? step->disk_bytes : (needed + GIB - 1) / GIB * GIB;
	AUTO(free) char *inodes =
		xasprintf("%" PRIu64, MAX(rootfs->members + SPARE_INODES, size / BYTES_PER_INODE));

	if (!open_helper(draft, rootfs, err))
		return false;
	report_note("importing %" PRIu64 " files (%s)", rootfs->members,
		    format_size(rootfs->content_bytes).text);
	if (rootfs->distribution)
		draft->distribution = xstrdup(rootfs->distribution);
	if (!create_disk(draft->disk, size, err))
		return false;

	AUTO(vm_stop) struct vm *vm = start_helper(draft, step ? &step->network : NULL, err);

	return vm &&
	       setup_run_quietly(vm, "make the file system", make_file_system, STRINGS(inodes),
				 err) &&
	       send_tree(vm, rootfs, draft->workdir, err) &&
	       (!step || step->run(vm, step->context, err)) &&
	       setup_run_quietly(vm, "finish the file system", close_file_system, NULL, err);
}

bool import_disk_adopt(struct draft *draft, struct err *err)
{
	AUTO(vm_stop) struct vm *vm =
		open_helper(draft, NULL, err) ? start_helper(draft, NULL, err) : NULL;

	return vm && setup_run_quietly(vm, "mount the disk as ext4", open_file_system, NULL, err) &&
	       send_tree(vm, NULL, NULL, err) &&
	       setup_run_quietly(vm, "finish the file system", "umount " IMPORT_ROOT " && sync",
				 NULL, err);
}
