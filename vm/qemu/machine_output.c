/* What QEMU can only write to a file. */
#include "util/files.h"
#include "util/text.h"
#include "vm/qemu/machine.h"

off_t machine_write_output(struct machine *machine, const char *command, cJSON *arguments,
			   struct err *err)
{
	AUTO(free) char *path_in_qemu = xasprintf("/dev/fd/%d", machine->state_file_in_qemu);
	int file = machine->state_file;

	json_add_string(arguments, "filename", path_in_qemu);
	if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0) {
		err_sys(err, errno, "cannot make room for QEMU's output");
		cJSON_Delete(arguments);
		return -1;
	}
	if (!qmp_call(qemu_qmp(machine->qemu), command, arguments, err))
		return -1;
	return lseek(file, 0, SEEK_END);
}

bool machine_read_output(struct machine *machine, const char *command, cJSON *arguments,
			 size_t max_bytes, struct buf *out, struct err *err)
{
	off_t size = machine_write_output(machine, command, arguments, err);
	int file = machine->state_file;

	if (size < 0)
		return false;
	if ((size_t)size > max_bytes)
		return err_set(err, ERR_CONFLICT, "it takes more than %s",
			       format_size(max_bytes).text);
	if (lseek(file, 0, SEEK_SET) < 0 ||
	    read_full(file, buf_reserve(out, (size_t)size), (size_t)size) != size ||
	    ftruncate(file, 0) < 0)
		return err_sys(err, errno, "cannot read QEMU's output");
	buf_commit(out, (size_t)size);
	return true;
}
