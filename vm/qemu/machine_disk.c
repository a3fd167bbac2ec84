/* Changing the stack of layers under a machine's disk while it runs. */
#include "vm/qemu/block_job.h"
#include "vm/qemu/machine.h"

static void drop_node(struct qmp *qmp, const struct disk_node *node)
{
	struct err ignored;

	/* If these fail, QEMU only keeps a file open. */
	qmp_call(qmp, "blockdev-del", qmp_argument("node-name", node->name), &ignored);
	if (node->fd_set < 0)
		return;

	cJSON *arguments = cJSON_CreateObject();

	json_add_int(arguments, "fdset-id", node->fd_set);
	qmp_call(qmp, "remove-fd", arguments, &ignored);
}

/* A confined QEMU can open no new file, but takes from a set the descriptor whose mode it needs. */
static bool give_file(struct machine *machine, int file, struct disk_node *node, struct err *err)
{
	cJSON *arguments = cJSON_CreateObject();

	if (node->fd_set >= 0)
		json_add_int(arguments, "fdset-id", node->fd_set);

	AUTO(cJSON_Delete) cJSON *added =
		qmp_query(qemu_qmp(machine->qemu), "add-fd", arguments, file, err);

	return added && (json_int(json_get(added, "fdset-id"), 0, INT32_MAX, &node->fd_set) ||
			 err_set(err, ERR_FAILED, "QEMU did not take the new disk layer"));
}

/* With a backing it is frozen. Without, it is for blockdev-snapshot to put on top. */
static bool open_node(struct machine *machine, int file, struct disk_node *node,
		      const struct disk_node *backing, struct err *err)
{
	const struct qemu_layer layer = { node->name, backing ? backing->name : NULL, !backing,
					  machine->durable };

	if (!give_file(machine, file, node, err))
		return false;

	AUTO(free) char *path = xasprintf("/dev/fdset/%lld", (long long)node->fd_set);

	return qmp_call(qemu_qmp(machine->qemu), "blockdev-add", qemu_layer_options(&layer, path),
			err);
}

bool machine_push_layer(struct machine *machine, int writer, int reader, struct err *err)
{
	struct disk_node *node = machine_add_disk_node(machine);

	if (give_file(machine, reader, node, err) && open_node(machine, writer, node, NULL, err)) {
		cJSON *arguments = qmp_argument("node", node[-1].name);

		json_add_string(arguments, "overlay", node->name);
		if (qmp_call(qemu_qmp(machine->qemu), "blockdev-snapshot", arguments, err))
			return true;
	}
	drop_node(qemu_qmp(machine->qemu), node);
	machine->node_count--;
	return false;
}

bool machine_flush_disk(struct machine *machine, struct err *err)
{
	return block_flush(qemu_qmp(machine->qemu), machine->nodes[machine->node_count - 1].name,
			   err);
}

static bool set_backing(struct machine *machine, const struct disk_node *top,
			const struct disk_node *backing, struct err *err)
{
	const struct qemu_layer layer = { top->name, backing->name, true, machine->durable };
	cJSON *arguments = cJSON_CreateObject();

	json_add(json_add_array(arguments, "options"), NULL, qemu_layer_options(&layer, NULL));
	return qmp_call(qemu_qmp(machine->qemu), "blockdev-reopen", arguments, err);
}

bool machine_replace_layers(struct machine *machine, size_t kept, int merged, struct err *err)
{
	struct qmp *qmp = qemu_qmp(machine->qemu);
	struct disk_node node = *machine_add_disk_node(machine);
	struct disk_node *nodes = machine->nodes;
	size_t top = --machine->node_count - 1;

	if (!open_node(machine, merged, &node, &nodes[kept - 1], err) ||
	    !set_backing(machine, &nodes[top], &node, err)) {
		drop_node(qmp, &node);
		return false;
	}
	for (size_t i = top; i-- > kept;)
		drop_node(qmp, &nodes[i]);
	nodes[kept] = node;
	nodes[kept + 1] = nodes[top];
	machine->node_count = kept + 2;
	return true;
}
