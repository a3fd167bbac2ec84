#include "vm/build/import_disk.h"

#include <fcntl.h>
#include <inttypes.h>

#include "image/qcow2.h"
#include "mux/unpack_stream.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/build/setup.h"
#include "vm/qemu/machine.h"

#define MAX_MODULES_TAR (512 * MIB)
#define MODULES_TAR "modules.tar"
#define SPARE_INODES 16384
#define BYTES_PER_INODE (16 * KIB)
#define FIND_DISKS "echo 1 >/sys/bus/pci/rescan && "

/*
 * As in Quicksand's own images there are no metadata checksums, which are slow under emulation.
 * uninit_bg spares writing the inode tables, now and when the file system grows to a VM's disk.
 * The journal comes last, since it would only slow the unpacking. With other features than these,
 * agent/tasks/ext4_inodes.c leaves the disk alone, and small files take three times as long.
 */
static const char make_file_system[] = FIND_DISKS
	"mke2fs -q -t ext4 -L rootfs -N \"$1\" -E lazy_itable_init,nodiscard "
	"-O ^has_journal,^metadata_csum,^metadata_csum_seed,^orphan_file,^64bit,uninit_bg /dev/vdb "
	"&& mkdir " IMPORT_ROOT " && mount -t ext4 -o noatime,noinit_itable /dev/vdb " IMPORT_ROOT;
static const char close_file_system[] =
	"umount " IMPORT_ROOT " && tune2fs -J size=32 /dev/vdb && sync /dev/vdb";
static const char open_file_system[] = FIND_DISKS
	"mkdir " IMPORT_ROOT " && mount -t ext4 /dev/vdb " IMPORT_ROOT " && resize2fs /dev/vdb";

struct helper {
	struct extra_disks disks;
	struct vm *vm;
	struct buf modules;
};

#define HELPER_INIT \
	{ \
		{ -1, -1 }, NULL \
	}

static void helper_release(struct helper *helper)
{
	vm_stop(helper->vm);
	close_fd(&helper->disks.scratch);
	close_fd(&helper->disks.window);
	buf_release(&helper->modules);
}
#define auto_helper_release helper_release

/* Sends a tree through the window, as mux/unpack_stream.h describes. */
struct feed {
	struct setup setup;
	int window;
	struct buf slot;
	uint64_t slots_sent;
};

static bool feed_flush(struct feed *feed, struct err *err)
{
	uint32_t len = (uint32_t)feed->slot.len;
	off_t at = (off_t)(feed->slots_sent % UNPACK_SLOTS * UNPACK_SLOT_SIZE);

	if (feed->slots_sent++ >= UNPACK_SLOTS && !setup_await_newline(&feed->setup, err))
		return false;
	if (!pwrite_all(feed->window, feed->slot.data, len, at))
		return err_sys(err, errno, "cannot pass the files to the VM");
	buf_truncate(&feed->slot, 0);
	return setup_write(&feed->setup, &len, sizeof(len), err);
}

static bool feed_write(void *context, const void *data, size_t len, struct err *err)
{
	struct feed *feed = context;

	for (size_t done = 0, part; done < len; done += part) {
		if (feed->slot.len == UNPACK_SLOT_SIZE && !feed_flush(feed, err))
			return false;
		part = MIN(len - done, UNPACK_SLOT_SIZE - feed->slot.len);
		buf_add(&feed->slot, (const char *)data + done, part);
	}
	return true;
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

/* Fetching them is half of a small import, so the helper's warm snapshot keeps a copy. */
static bool find_modules(struct vm *vm, struct buf *tar, struct err *err)
{
	AUTO(free) char *kept = path_join(vm_info(vm)->warm_dir, MODULES_TAR);

	if (read_file(kept, MAX_MODULES_TAR, tar, &(struct err){ 0 }))
		return true;
	buf_truncate(tar, 0);
	if (!fetch_modules(vm, tar, err))
		return false;
	write_file_atomic(kept, tar->data, tar->len, 0644, &(struct err){ 0 });
	return true;
}

/* rootfs and workdir may be NULL. */
static bool send_tree(const struct helper *helper, const struct rootfs *rootfs, const char *workdir,
		      struct err *err)
{
	struct vm *vm = helper->vm;
	struct feed feed = { .setup.action = "unpack the files", .window = helper->disks.window };
	const struct tree_sink sink = { feed_write, &feed };
	const struct process_spec spec = {
		.argv = STRINGS("unpack", "/dev/vdc", "/dev/vdb", IMPORT_ROOT, workdir),
		.task = true,
	};
	bool sent = setup_start(&feed.setup, vm, spec, err) &&
		    (!rootfs || rootfs_send(rootfs, &sink, err)) &&
		    rootfs_send_modules(&helper->modules, &sink, err) &&
		    rootfs_send_end(&sink, err) && feed_flush(&feed, err) &&
		    setup_finish(&feed.setup, err);

	setup_release(&feed.setup);
	buf_release(&feed.slot);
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

static bool start_helper(struct helper *helper, const struct draft *draft,
			 const struct network_options *network, struct err *err)
{
	struct vm_options options = setup_vm_options(draft->options, draft->helper);
	struct extra_disks *disks = &helper->disks;

	if ((disks->scratch = open(draft->disk, O_RDWR | O_CLOEXEC)) < 0)
		return err_sys(err, errno, "cannot open %s", draft->disk);
	if ((disks->window = os_memory_file()) < 0 ||
	    ftruncate(disks->window, (off_t)UNPACK_SLOTS * UNPACK_SLOT_SIZE) < 0)
		return err_sys(err, errno, "cannot pass the files to the VM");
	options.extra_disks = disks;
	if (network)
		options.network = *network;

	/* Later imports share the modules, so they come before any stranger's disk is mounted. */
	return (helper->vm = vm_start(&options, err)) &&
	       find_modules(helper->vm, &helper->modules, err);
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
	uint64_t spare_inodes = SPARE_INODES + size / MIB; /* each batch of small files takes one */
	AUTO(free) char *inodes =
		xasprintf("%" PRIu64, MAX(rootfs->members + spare_inodes, size / BYTES_PER_INODE));

	if (!open_helper(draft, rootfs, err))
		return false;
	report_note("importing %" PRIu64 " files (%s)", rootfs->members,
		    format_size(rootfs->content_bytes).text);
	if (rootfs->distribution)
		draft->distribution = xstrdup(rootfs->distribution);
	if (!create_disk(draft->disk, size, err))
		return false;

	AUTO(helper_release) struct helper helper = HELPER_INIT;

	return start_helper(&helper, draft, step ? &step->network : NULL, err) &&
	       setup_run_quietly(helper.vm, "make the file system", make_file_system,
				 STRINGS(inodes), err) &&
	       send_tree(&helper, rootfs, draft->workdir, err) &&
	       (!step || step->run(helper.vm, step->context, err)) &&
	       setup_run_quietly(helper.vm, "finish the file system", close_file_system, NULL, err);
}

bool import_disk_adopt(struct draft *draft, struct err *err)
{
	AUTO(helper_release) struct helper helper = HELPER_INIT;

	return open_helper(draft, NULL, err) && start_helper(&helper, draft, NULL, err) &&
	       setup_run_quietly(helper.vm, "mount the disk as ext4", open_file_system, NULL,
				 err) &&
	       send_tree(&helper, NULL, NULL, err) &&
	       setup_run_quietly(helper.vm, "finish the file system",
				 "umount " IMPORT_ROOT " && sync", NULL, err);
}
