#include "vm/machine.h"

#include <fcntl.h>

#include "image/initramfs.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/agent_blob.h"
#include "vm/qemu_args.h"

#define PARK_TIMEOUT_MS 30000
#define MAX_STATE_BYTES (256 * MIB)

/* From this version, QEMU can map a file privately without opening it for writing. */
#define FIRST_QEMU_WITH_READ_ONLY_RAM 802

const char *const machine_modules[] = { "virtio_blk", "ext4", "fuse", "overlay", NULL };

static void add_memory(struct qemu_command *command, const struct machine_spec *spec, int memory,
		       bool shared)
{
	bool read_only = !shared && spec->qemu->version >= FIRST_QEMU_WITH_READ_ONLY_RAM;

	strlist_add(&command->args, "-object");
	strlist_printf(&command->args,
		       "memory-backend-file,id=ram,size=%uM,mem-path=/dev/fd/%d,share=%s%s",
		       spec->hardware->memory_mib, qemu_command_add_fd(command, memory),
		       shared ? "on" : "off", read_only ? ",readonly=on,rom=off" : "");
}

static void add_disk(struct qemu_command *command, unsigned index, const char *prefix,
		     const struct fdlist *layers, bool durable)
{
	AUTO(free) char *top = xasprintf("%s%zu", prefix, layers->count - 1);

	qemu_command_add_layers(command, prefix, layers, durable);
	qemu_args_add_disk(&command->args, index, top);
}

static struct machine *launch(const struct machine_spec *spec, struct qemu_command *command,
			      struct err *err)
{
	AUTO(machine_free) struct machine *machine = xcalloc(1, sizeof(*machine));
	AUTO(close) int mux_port = qemu_command_add_chardev(command, "mux");

	machine->files_port = qemu_command_add_chardev(command, "files");
	machine->state_file = os_memory_file();
	machine->state_file_in_qemu = qemu_command_add_fd(command, machine->state_file);
	qemu_args_add_hardware(&command->args, spec->hardware);
	add_disk(command, 0, "layer", spec->disk, spec->durable);
	if (spec->scratch_disk)
		add_disk(command, 1, "scratch", spec->scratch_disk, false);
	machine->qemu = qemu_start(spec->qemu, command, err);
	if (machine->qemu)
		machine->link = link_start(take_fd(&mux_port), spec->events, err);
	return machine->link ? take_ptr(&machine) : NULL;
}

static bool greet(struct machine *machine, const struct machine_spec *spec, struct err *err)
{
	return link_hello(machine->link, spec->host_name, spec->deadline, &machine->facts, err);
}

static void add_file(struct qemu_command *command, const char *option, int fd)
{
	strlist_add(&command->args, option);
	strlist_printf(&command->args, "/dev/fd/%d", qemu_command_add_fd(command, fd));
}

static bool add_kernel(struct qemu_command *command, const struct hardware *hardware,
		       const struct image *image, struct err *err)
{
	AUTO(close) int kernel = open(image->kernel, O_RDONLY | O_CLOEXEC);

	if (kernel < 0)
		return err_sys(err, errno, "cannot open %s", image->kernel);

	AUTO(close) int initramfs = os_memory_file();

	if (initramfs < 0)
		return err_sys(err, errno, "cannot make the initramfs");

	AUTO(strlist_release) struct strlist modules = { 0 };

	strlist_add_all(&modules, machine_modules);
	if (hardware->nic)
		strlist_add(&modules, "virtio_net");
	if (!initramfs_write(initramfs, image, strlist_vector(&modules), agent_blob,
			     agent_blob_size, err))
		return false;
	lseek(initramfs, 0, SEEK_SET);
	add_file(command, "-kernel", kernel);
	add_file(command, "-initrd", initramfs);
	strlist_add(&command->args, "-append");
	strlist_add_owned(&command->args, qemu_args_kernel_line(hardware));
	return true;
}

struct machine *machine_boot(const struct machine_spec *spec, const struct image *image, int memory,
			     struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };

	if (ftruncate(memory, (off_t)(spec->hardware->memory_mib * MIB)) < 0) {
		err_sys(err, errno, "cannot make the guest's memory");
		return NULL;
	}
	add_memory(&command, spec, memory, true);
	if (!add_kernel(&command, spec->hardware, image, err))
		return NULL;

	AUTO(machine_free) struct machine *machine = launch(spec, &command, err);

	if (!machine || greet(machine, spec, err))
		return take_ptr(&machine);
	qemu_explain(machine->qemu, err);
	err_wrap(err, "cannot boot %s", image->label);
	if (err->kind == ERR_TIMEOUT)
		err_hint(err,
			 "allow more time with --boot-timeout, or watch the boot with --debug");
	return NULL;
}

static bool wait_until_running(struct qmp *qmp, int64_t deadline, struct err *err)
{
	for (;; qmp_wait_for_change(qmp)) {
		AUTO(cJSON_Delete) cJSON *status = qmp_query(qmp, "query-status", NULL, -1, err);

		if (!status)
			return false;
		if (cJSON_IsTrue(json_get(status, "running")))
			return true;
		if (!ms_until(deadline))
			return err_set(err, ERR_TIMEOUT, "QEMU did not load the snapshot in time");
	}
}

struct machine *machine_restore(const struct machine_spec *spec, int memory,
				const struct buf *state, struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };
	int ends[2];

	if (!os_socketpair(ends)) {
		err_sys(err, errno, "cannot start QEMU");
		return NULL;
	}

	AUTO(close) int incoming = ends[0];

	add_memory(&command, spec, memory, false);
	strlist_add(&command.args, "-incoming");
	strlist_printf(&command.args, "fd:%d", qemu_command_add_fd(&command, ends[1]));
	close(ends[1]);

	AUTO(machine_free) struct machine *machine = launch(spec, &command, err);

	if (!machine)
		return NULL;

	/* If QEMU stops reading, it is about to exit, and the next step says why. */
	write_all(incoming, state->data, state->len);
	close_fd(&incoming);
	if (wait_until_running(qemu_qmp(machine->qemu), spec->deadline, err) &&
	    greet(machine, spec, err))
		return take_ptr(&machine);
	qemu_explain(machine->qemu, err);
	return NULL;
}

bool machine_pause(struct machine *machine, struct err *err)
{
	if (!link_park(machine->link, now_ms() + PARK_TIMEOUT_MS, err))
		return false;
	if (qmp_call(qemu_qmp(machine->qemu), "stop", NULL, err))
		return true;
	link_resume(machine->link);
	return false;
}

bool machine_resume(struct machine *machine, struct err *err)
{
	link_resume(machine->link);
	return qmp_call(qemu_qmp(machine->qemu), "cont", NULL, err);
}

bool machine_save_state(struct machine *machine, struct buf *state, struct err *err)
{
	AUTO(free) char *path = xasprintf("/dev/fd/%d", machine->state_file_in_qemu);
	int file = machine->state_file;

	if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
		return err_sys(err, errno, "cannot save the VM's state");

	/* Despite its name, this command has nothing to do with Xen. "live" would let go of the
	 * disks. */
	cJSON *arguments = cJSON_CreateObject();

	json_add_string(arguments, "filename", path);
	json_add_bool(arguments, "live", false);
	if (!qmp_call(qemu_qmp(machine->qemu), "xen-save-devices-state", arguments, err))
		return false;

	off_t size = lseek(file, 0, SEEK_END);

	if (size <= 0 || size > (off_t)MAX_STATE_BYTES ||
	    pread(file, buf_reserve(state, (size_t)size), (size_t)size, 0) != size)
		return err_set(err, ERR_FAILED, "cannot read the state that QEMU saved");
	buf_commit(state, (size_t)size);
	return true;
}

void machine_free(struct machine *machine)
{
	if (!machine)
		return;
	link_free(machine->link);
	qemu_free(machine->qemu);
	close_fd(&machine->files_port);
	close_fd(&machine->state_file);
	free(machine);
}
