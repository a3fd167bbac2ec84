#include "vm/snapshot/merge.h"

#include <fcntl.h>

#include "image/qcow2.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/qemu/block_job.h"
#include "vm/qemu/qemu.h"

/* Slips the empty layer in above the kept ones, and gives the top node's name. */
static char *add_stack(struct qemu_command *command, const struct merge *merge, int empty)
{
	char *below = NULL;

	for (size_t i = 0; i <= merge->layers.count; i++) {
		bool is_new = i == merge->kept;
		char *node = is_new ? xstrdup("merged") : xasprintf("layer%zu", i);
		int fd = is_new ? empty : merge->layers.fds[i - (i > merge->kept)];

		qemu_command_add_layer(command, &(struct qemu_layer){ node, below, is_new }, fd);
		free(below);
		below = node;
	}
	return below;
}

/* A QEMU with no machine does the copying, since it takes descriptors and obeys no backing name. */
static bool run_jobs(const struct merge *merge, int plain, int compressed, struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };
	uint64_t size;

	if (!qcow2_inspect(merge->layers.fds[merge->layers.count - 1], &size, err) ||
	    !qcow2_create(plain, size, err) ||
	    (compressed >= 0 && !qcow2_create(compressed, size, err)))
		return false;

	AUTO(free) char *top = add_stack(&command, merge, plain);

	strlist_add_all(&command.args, STRINGS("-machine", "none", "-accel", "tcg"));
	if (compressed >= 0)
		qemu_command_add_layer(&command, &(struct qemu_layer){ "small", NULL, true },
				       compressed);

	AUTO(qemu_free) struct qemu *process = qemu_start(merge->qemu, &command, err);

	if (!process)
		return false;
	if (block_commit(qemu_qmp(process), top, "merged", err) &&
	    (compressed < 0 || block_compress(qemu_qmp(process), "merged", "small", err)))
		return true;
	qemu_explain(process, err);
	return err_wrap(err, "cannot merge the disk's layers");
}

bool merge_into(const struct merge *merge, int out, struct err *err)
{
	return run_jobs(merge, out, -1, err);
}

bool merge_to_path(const struct merge *merge, const char *path, const char *backing_name,
		   bool compress, struct err *err)
{
	AUTO(close) int out = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	AUTO(free) char *dir = path_parent(path);
	AUTO(close) int plain = compress && out >= 0 ? os_unnamed_file(dir) : -1;

	if (out < 0 || (compress && plain < 0))
		return err_sys(err, errno, "cannot create %s", path);
	return (compress ? run_jobs(merge, plain, out, err) : merge_into(merge, out, err)) &&
	       qcow2_name_backing(out, backing_name, err);
}
