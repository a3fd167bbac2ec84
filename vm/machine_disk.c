/* Changing the stack of layers under a machine's disk while it runs. */
#include "vm/block_job.h"
#include "vm/machine.h"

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

static bool open_node(struct machine *machine, int layer, struct disk_node *node, struct err *err)
{
	struct qmp *qmp = qemu_qmp(machine->qemu);
	AUTO(cJSON_Delete) cJSON *added = qmp_query(qmp, "add-fd", NULL, layer, err);
	int64_t fd;

	if (!added)
		return false;
	if (!json_int(json_get(added, "fd"), 0, INT32_MAX, &fd) ||
	    !json_int(json_get(added, "fdset-id"), 0, INT32_MAX, &node->fd_set))
		return err_set(err, ERR_FAILED, "QEMU did not take the new disk layer");
	return qmp_call(qmp, "blockdev-add",
			qemu_layer_options(node->name, NULL, (int)fd, true, machine->durable), err);
}

bool machine_push_layer(struct machine *machine, int layer, struct err *err)
{
	struct disk_node *node = machine_add_disk_node(machine);

	if (open_node(machine, layer, node, err)) {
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

bool machine_absorb_layers(struct machine *machine, size_t kept, struct err *err)
{
	struct qmp *qmp = qemu_qmp(machine->qemu);
	struct disk_node *nodes = machine->nodes;
	size_t top = machine->node_count - 1;

	if (!block_stream(qmp, nodes[top].name, nodes[kept - 1].name, err))
		return false;
	for (size_t i = top; i-- > kept;)
		drop_node(qmp, &nodes[i]);
	nodes[kept] = nodes[top];
	machine->node_count = kept + 1;
	return true;
}
