#include "vm/qemu/machine.h"

#include <fcntl.h>
#include <stdio.h>

#include "image/initramfs.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/guest/agent_blob.h"
#include "vm/qemu/args.h"
#include "vm/qemu/boot_file.h"
#include "vm/qemu/guest_memory.h"

#define LAYER_PREFIX "layer"
#define DEFAULT_HOST_NAME "esq"

/* From this version, QEMU can map a file privately without opening it for writing. */

const char *const machine_modules[] = {
	"virtio_pci", "virtio_console", "virtio_blk", "ext4", "fuse", "overlay", NULL,
};

static void add_memory(struct qemu_command *command, const struct machine_spec *spec, int memory,
		       bool shared)
{
	bool read_only = !shared && spec->qemu->version >= FIRST_QEMU_WITH_READ_ONLY_RAM;
	int number = qemu_command_add_fd(command, memory);

	if (!read_only)
		command->grants.rewritten_fd = number;
	strlist_add(&command->args, "-object");
	strlist_printf(&command->args,
		       "memory-backend-file,id=ram,size=%uM,mem-path=/dev/fd/%d,share=%s%s",
		       spec->hardware->memory_mib, number, shared ? "on" : "off",
		       read_only ? ",readonly=on,rom=off" : "");
}

static void add_disk(struct qemu_command *command, unsigned index, const char *prefix,
		     const struct fdlist *layers, bool durable)
{
	AUTO(free) char *below = NULL;

	for (size_t i = 0; i < layers->count; i++) {
		char *node = xasprintf("%s%zu", prefix, i);
		const struct qemu_layer layer = { node, below, i + 1 == layers->count, durable };

		qemu_command_add_layer(command, &layer, layers->fds[i]);
		free(below);
		below = node;
	}
	qemu_args_add_disk(&command->args, index, below);
}

static void add_extra_disks(struct qemu_command *command, struct extra_disks disks)
{
	int window = qemu_command_add_fd(command, disks.window);

	add_disk(command, 1, "scratch", &(struct fdlist){ &disks.scratch, 1 }, false);
	strlist_add(&command->args, "-blockdev");
	strlist_printf(&command->args,
		       "file,node-name=window,filename=/dev/fd/%d,read-only=on,locking=off",
		       window);
	qemu_args_add_disk(&command->args, 2, "window");
}

struct disk_node *machine_add_disk_node(struct machine *machine)
{
	machine->nodes =
		xreallocarray(machine->nodes, machine->node_count + 1, sizeof(*machine->nodes));

	struct disk_node *node = &machine->nodes[machine->node_count++];

	snprintf(node->name, sizeof(node->name), LAYER_PREFIX "%zu", machine->nodes_named++);
	node->fd_set = -1;
	return node;
}

static size_t pages_of(const struct machine_spec *spec)
{
	return spec->hardware->memory_mib * (MIB / MEMORY_PAGE);
}

static struct machine *launch(const struct machine_spec *spec, struct qemu_command *command,
			      int memory, struct err *err)
{
	AUTO(machine_free) struct machine *machine = xcalloc(1, sizeof(*machine));
	AUTO(close) int mux_port = qemu_command_add_chardev(command, "mux");

	machine->held_port = -1;
	machine->memory = fcntl(memory, F_DUPFD_CLOEXEC, 0);
	machine->memory_pages = pages_of(spec);
	machine->durable = spec->durable;
	while (machine->node_count < spec->disk->count)
		machine_add_disk_node(machine);
	machine->files_port = qemu_command_add_chardev(command, "files");
	machine->state_file = os_memory_file();
	machine->state_file_in_qemu = qemu_command_add_fd(command, machine->state_file);
	qemu_args_add_hardware(&command->args, spec->hardware);
	command->grants.flags = (hardware_is_online(spec->hardware) ? GRANT_NETWORK : 0) |
				(spec->hardware->accel == ACCEL_KVM ? GRANT_KVM : 0);
	machine->has_display = spec->hardware->display;
	add_disk(command, 0, LAYER_PREFIX, spec->disk, spec->durable);
	if (spec->extra_disks)
		add_extra_disks(command, *spec->extra_disks);
	machine->qemu = qemu_start(spec->qemu, command, err);
	if (machine->qemu)
		machine->link = link_start(take_fd(&mux_port), spec->events, err);
	return machine->link ? take_ptr(&machine) : NULL;
}

static bool greet(struct machine *machine, const struct machine_spec *spec, struct err *err)
{
	const char *host_name = spec->host_name ? spec->host_name : DEFAULT_HOST_NAME;
	const struct greeting greeting = {
		.host_name = spec->keeps_host_name ? NULL : host_name,
		.leave_disk = spec->leave_disk,
		.own_init = spec->own_init,
		.no_file_server = spec->no_file_server,
		.kept_disk = spec->durable,
		.direct = spec->proxy && !spec->hardware->nic,
	};

	return link_hello(machine->link, &greeting, spec->deadline, &machine->facts, err);
}

static bool add_kernel(struct qemu_command *command, struct boot_files *files,
		       const struct hardware *hardware, const struct image *image, struct err *err)
{
	AUTO(close) int kernel = open(image->kernel, O_RDONLY | O_CLOEXEC);

	if (kernel < 0)
		return err_sys(err, errno, "cannot open %s", image->kernel);

	AUTO(close) int initramfs = os_memory_file();

	if (initramfs < 0)
		return err_sys(err, errno, "cannot make the initramfs");

	const struct agent_blob *agent = agent_blob_for(image->arch);
	AUTO(strlist_release) struct strlist modules = { 0 };

	strlist_add_all(&modules, machine_modules);
	if (hardware->nic)
		strlist_add(&modules, "virtio_net");
	if (!initramfs_write(initramfs, image, strlist_vector(&modules), agent->data, agent->size,
			     err) ||
	    !boot_files_add(files, command, "-kernel", kernel, err) ||
	    !boot_files_add(files, command, "-initrd", initramfs, err))
		return false;
	strlist_add(&command->args, "-append");
	strlist_add_owned(&command->args, qemu_args_kernel_line(hardware));
	return true;
}

struct machine *machine_boot(const struct machine_spec *spec, const struct image *image, int memory,
			     struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };
	AUTO(boot_files_remove) struct boot_files files = { 0 };

	if (ftruncate(memory, (off_t)(spec->hardware->memory_mib * MIB)) < 0) {
		err_sys(err, errno, "cannot make the guest's memory");
		return NULL;
	}
	add_memory(&command, spec, memory, true);
	if (!add_kernel(&command, &files, spec->hardware, image, err))
		return NULL;

	AUTO(machine_free) struct machine *machine = launch(spec, &command, memory, err);

	if (!machine || greet(machine, spec, err))
		return take_ptr(&machine);
	qemu_explain(machine->qemu, err);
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

		/* A whole migration keeps the pause that it was taken in. */
		const char *state = json_string(json_get(status, "status"));

		if (state && streq(state, "paused"))
			return qmp_call(qmp, "cont", NULL, err);
		if (!ms_until(deadline))
			return err_set(err, ERR_TIMEOUT, "QEMU did not load the snapshot in time");
	}
}

/* QEMU has its memory mapped once it answers, and touches none until it has the state. */
static bool load_page_files(struct machine *machine, const struct memory *memory, struct err *err)
{
	if (!memory->pages_in_files)
		return true;

	AUTO(free) bool *marks = xcalloc(memory->pages, sizeof(*marks));
	AUTO(free) char *chunk = xmalloc(MEMORY_CHUNK_PAGES * MEMORY_PAGE);
	struct guest_memory guest;

	for (size_t page = 0; page < memory->pages; page++)
		marks[page] = memory->places[page];
	if (!qmp_call(qemu_qmp(machine->qemu), "query-status", NULL, err) ||
	    !guest_memory_find(&guest, qemu_pid(machine->qemu), memory->base, memory->pages, err))
		return false;
	for (size_t page = 0, count; (count = memory_next_run(marks, memory->pages, &page));
	     page += count)
		if (!memory_read(memory, page, count, chunk, err) ||
		    !guest_memory_write(&guest, page, count, chunk, err))
			return false;
	return true;
}

/* If QEMU stops reading, it is about to exit, and the next step says why. */
static void send_state(int state, int *incoming)
{
	char chunk[64 * KIB];
	ssize_t count;

	while ((count = read(state, chunk, sizeof(chunk))) > 0 &&
	       write_all(*incoming, chunk, (size_t)count))
		;
	close_fd(incoming);
}

static struct machine *restore(const struct machine_spec *spec, const char *dir,
			       const struct memory *memory, int shared_copy, struct err *err)
{
	AUTO(qemu_command_release) struct qemu_command command = { 0 };
	int mapped = shared_copy < 0 ? memory->base : shared_copy;
	AUTO(free) char *state_path = path_join(dir, SNAPSHOT_STATE);
	AUTO(fdlist_close) struct fdlist state = { 0 };

	if (!fdlist_open(&state, STRINGS(state_path), err))
		return NULL;

	AUTO(close) int incoming = qemu_command_add_socket(&command, "-incoming", "fd:");

	add_memory(&command, spec, mapped, shared_copy >= 0);

	AUTO(machine_free) struct machine *machine = launch(spec, &command, mapped, err);

	if (!machine)
		return NULL;
	if (load_page_files(machine, memory, err)) {
		send_state(state.fds[0], &incoming);
		if (wait_until_running(qemu_qmp(machine->qemu), spec->deadline, err) &&
		    greet(machine, spec, err))
			return take_ptr(&machine);
	}
	qemu_explain(machine->qemu, err);
	return NULL;
}

struct machine *machine_restore(const struct machine_spec *spec, const char *dir, struct err *err)
{
	AUTO(memory_close) struct memory *memory = memory_open(dir, pages_of(spec), err);

	return memory ? restore(spec, dir, memory, -1, err) : NULL;
}

struct machine *machine_restore_into(const struct machine_spec *spec, const char *dir, int memory,
				     struct err *err)
{
	AUTO(memory_close) struct memory *saved = memory_open(dir, pages_of(spec), err);

	if (ftruncate(memory, 0) < 0) {
		err_sys(err, errno, "cannot make the guest's memory");
		return NULL;
	}
	if (!saved || !copy_sparse(saved->base, memory, saved->pages * MEMORY_PAGE, err))
		return NULL;
	return restore(spec, dir, saved, memory, err);
}

bool machine_hold(struct machine *machine, struct err *err)
{
	if (!machine_pause(machine, err))
		return false;
	machine->held_port = link_leave_port(take_ptr(&machine->link));
	return machine->held_port >= 0 || err_sys(err, errno, "cannot hold the VM");
}

bool machine_wake(struct machine *machine, const struct machine_spec *spec, struct err *err)
{
	return qmp_call(qemu_qmp(machine->qemu), "cont", NULL, err) &&
	       (machine->link = link_start(take_fd(&machine->held_port), spec->events, err)) &&
	       greet(machine, spec, err);
}

void machine_free(struct machine *machine)
{
	if (!machine)
		return;
	link_free(machine->link);
	qemu_free(machine->qemu);
	close_fd(&machine->held_port);
	free(machine->trusted_ca);
	dirty_pages_free(machine->dirty);
	close_fd(&machine->files_port);
	close_fd(&machine->state_file);
	close_fd(&machine->memory);
	free(machine->nodes);
	free(machine);
}
