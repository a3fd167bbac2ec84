#include "vm/qemu/qemu.h"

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

static void add_file_options(cJSON *options, const char *node, const char *path)
{
	cJSON *file = json_add_object(options, "file");

	json_add_string(file, "driver", "file");
	json_add_string(file, "node-name", node);
	json_add_string(file, "filename", path);
	json_add_string(file, "locking", "off");
}

cJSON *qemu_layer_options(const struct qemu_layer *layer, const char *path)
{
	AUTO(free) char *file_node = xasprintf("%s-file", layer->node);
	cJSON *options = cJSON_CreateObject();

	json_add_string(options, "driver", "qcow2");
	json_add_string(options, "node-name", layer->node);
	if (path)
		add_file_options(options, file_node, path);
	else
		json_add_string(options, "file", file_node);

	/* Always stated, even as null, so that the name in the header is never followed. */
	json_add_string(options, "backing", layer->backing_node);
	json_add_bool(options, "read-only", !layer->writable);
	if (layer->writable) {
		json_add_string(options, "discard", "unmap");
		json_add_bool(json_add_object(options, "cache"), "no-flush", !layer->durable);
	}
	return options;
}

void qemu_command_add_layer(struct qemu_command *command, const struct qemu_layer *layer, int fd)
{
	AUTO(free) char *path = xasprintf("/dev/fd/%d", qemu_command_add_fd(command, fd));
	AUTO(cJSON_Delete) cJSON *options = qemu_layer_options(layer, path);
	struct buf text = { 0 };

	json_print(&text, options);
	strlist_add(&command->args, "-blockdev");
	strlist_add_owned(&command->args, buf_detach(&text));
}

void qemu_command_release(struct qemu_command *command)
{
	strlist_release(&command->args);
	fdlist_close(&command->fds);
}
