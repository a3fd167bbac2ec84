/* Frees the nodes that the guest no longer counts on, with all that hangs on them. */
#include "vm/mounts/changes.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/own.h"

static void node_free(struct fs *fs, struct node *node)
{
	file_close(fs, node);
	locks_forget(fs, node);
	own_forget(node);
	unwatch(fs, node);
	if (node_is_dir(node))
		listing_drop(fs, node);
	table_remove(&fs->by_id, &node->by_id);
	table_remove(&fs->by_identity, &node->by_identity);
	TAILQ_REMOVE(&fs->nodes, node, all);
	free(node);
}

static bool is_unused(const struct node *node)
{
	return !node->lookups && LIST_EMPTY(&node->children) && !node_is_root(node);
}

/* Removes a name and frees the directories that only it kept. */
static void remove_upwards(struct fs *fs, struct name *name)
{
	struct node *dir = name->dir;

	name_remove(fs, name);
	while (dir && is_unused(dir)) {
		struct node *parent = node_parent(dir);

		if (parent)
			name_remove(fs, LIST_FIRST(&dir->names));
		node_free(fs, dir);
		dir = parent;
	}
}

void node_forget(struct fs *fs, struct node *node, uint64_t count)
{
	node->lookups -= MIN(count, node->lookups);
	if (!is_unused(node))
		return;
	for (struct name *name = LIST_FIRST(&node->names), *next; name; name = next) {
		next = LIST_NEXT(name, of_node);
		remove_upwards(fs, name);
	}
	node_free(fs, node);
}

void nodes_remove_share(struct fs *fs, const struct share *share)
{
	for (struct node *node = TAILQ_FIRST(&fs->nodes); node; node = TAILQ_NEXT(node, all)) {
		if (node->share != share)
			continue;
		for (struct name *name = LIST_FIRST(&node->names), *next; name; name = next) {
			next = LIST_NEXT(name, of_node);
			name_remove(fs, name);
		}
	}
	for (struct node *node = TAILQ_FIRST(&fs->nodes), *next; node; node = next) {
		next = TAILQ_NEXT(node, all);
		if (node->share == share)
			node_free(fs, node);
	}
}
