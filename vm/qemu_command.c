#include "vm/qemu.h"

#include <fcntl.h>

#include "util/os.h"

static int give_fd(struct qemu_command *command, int fd)
{
	if (fd < 0 && !command->first_errno)
		command->first_errno = errno;

	/* The first three are stdin, stdout and stderr. */
	while (command->fds.count <= STDERR_FILENO)
		fdlist_add(&command->fds, -1);
	return (int)fdlist_add(&command->fds, fd);
}

int qemu_command_add_fd(struct qemu_command *command, int fd)
{
	return give_fd(command, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

int qemu_command_add_socket(struct qemu_command *command, const char *option, const char *prefix)
{
	int ends[2];

	if (!os_socketpair(ends))
		ends[0] = ends[1] = -1;

	int number = give_fd(command, ends[1]);

	strlist_add(&command->args, option);
	strlist_printf(&command->args, "%s%d", prefix, number);
	return ends[0];
}

int qemu_command_add_chardev(struct qemu_command *command, const char *id)
{
	AUTO(free) char *prefix = xasprintf("socket,id=%s,fd=", id);

	return qemu_command_add_socket(command, "-chardev", prefix);
}

cJSON *qemu_layer_options(const char *node, const char *backing_node, int qemu_fd, bool writable,
			  bool durable)
{
	AUTO(free) char *path = xasprintf("/dev/fd/%d", qemu_fd);
	cJSON *layer = cJSON_CreateObject();
	cJSON *file = json_add_object(layer, "file");

	json_add_string(layer, "driver", "qcow2");
	json_add_string(layer, "node-name", node);

	/* Always stated, even as null, so that the name in the header is never followed. */
	json_add_string(layer, "backing", backing_node);
	json_add_bool(layer, "read-only", !writable);
	if (writable) {
		json_add_string(layer, "discard", "unmap");
		json_add_bool(json_add_object(layer, "cache"), "no-flush", !durable);
	}
	json_add_string(file, "driver", "file");
	json_add_string(file, "filename", path);
	json_add_string(file, "locking", "off");
	return layer;
}

void qemu_command_add_layers(struct qemu_command *command, const char *prefix,
			     const struct fdlist *layers, bool durable)
{
	for (size_t i = 0; i < layers->count; i++) {
		AUTO(free) char *node = xasprintf("%s%zu", prefix, i);
		AUTO(free) char *below = i ? xasprintf("%s%zu", prefix, i - 1) : NULL;
		int fd = qemu_command_add_fd(command, layers->fds[i]);
		AUTO(cJSON_Delete) cJSON *options =
			qemu_layer_options(node, below, fd, i + 1 == layers->count, durable);
		struct buf text = { 0 };

		json_print(&text, options);
		strlist_add(&command->args, "-blockdev");
		strlist_add_owned(&command->args, buf_detach(&text));
	}
}

void qemu_command_release(struct qemu_command *command)
{
	strlist_release(&command->args);
	fdlist_close(&command->fds);
}
