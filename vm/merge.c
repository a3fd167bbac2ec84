#include "vm/merge.h"

#include <fcntl.h>
#include <string.h>

#include "image/qcow2.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/block_job.h"
#include "vm/qemu.h"

/* A QEMU with no machine does the copying, since it takes descriptors and obeys no backing name. */
static bool run_jobs(const struct qemu_install *qemu, const struct fdlist *stack, int compressed,
		     struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };
	AUTO(free) char *top = xasprintf("layer%zu", stack->count - 1);

	strlist_add_all(&command.args, STRINGS("-machine", "none", "-accel", "tcg"));
	qemu_command_add_layers(&command, "layer", stack, false);
	if (compressed >= 0)
		qemu_command_add_layers(&command, "small", &(struct fdlist){ &compressed, 1 },
					false);

	AUTO(qemu_free) struct qemu *process = qemu_start(qemu, &command, err);

	if (!process)
		return false;

	struct qmp *qmp = qemu_qmp(process);

	if (block_stream(qmp, top, "layer0", err) && block_flush(qmp, top, err) &&
	    (compressed < 0 || block_compress(qmp, top, "small0", err)))
		return true;
	qemu_explain(process, err);
	return err_wrap(err, "cannot merge the disk's layers");
}

bool merge_layers(const struct qemu_install *qemu, const struct fdlist *layers,
		  const char *backing_name, const char *path, bool compress, struct err *err)
{
	AUTO(close) int out = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	AUTO(free) char *dir = path_parent(path);
	AUTO(close) int plain = compress && out >= 0 ? os_unnamed_file(dir) : -1;
	AUTO(free) int *stack = xcalloc(layers->count + 1, sizeof(*stack));
	uint64_t size;

	if (out < 0 || (compress && plain < 0))
		return err_sys(err, errno, "cannot create %s", path);
	memcpy(stack, layers->fds, layers->count * sizeof(*stack));
	stack[layers->count] = compress ? plain : out;
	return qcow2_inspect(layers->fds[layers->count - 1], &size, err) &&
	       qcow2_create(out, size, err) && (!compress || qcow2_create(plain, size, err)) &&
	       run_jobs(qemu, &(struct fdlist){ stack, layers->count + 1 }, compress ? out : -1,
			err) &&
	       qcow2_name_backing(out, backing_name, err);
}
