#include "cmd/cli/checkpoint_tree.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "util/report.h"
#include "util/text.h"

#define COLUMNS 4
#define MAX_INDENT 20

struct node {
	const cJSON *row;
	struct node *children; /* newest first */
	struct node *older_sibling;
	struct node *pending; /* the next to draw after this one's descendants */
	int depth;
};

/* Only an older checkpoint can be the parent, so a reused tag makes no cycle. */
static void link_nodes(struct node *root, struct node *nodes, const cJSON *rows)
{
	struct node *node = nodes;
	const cJSON *row;

	cJSON_ArrayForEach(row, rows) {
		struct node *parent = root;

		for (struct node *older = node; parent == root && older-- > nodes;)
			if (streq(text_of(older->row, "tag"), text_of(row, "parent")))
				parent = older;
		*node = (struct node){ row, .older_sibling = parent->children };
		parent->children = node++;
	}
}

/* The newest child continues its parent's line and older ones branch off, so a chain stays flat. */
static struct node *push_children(const struct node *parent, struct node *stack)
{
	for (struct node *child = parent->children; child; child = child->older_sibling) {
		child->depth = parent->depth + (child != parent->children);
		child->pending = stack;
		stack = child;
	}
	return stack;
}

static void add_row(struct strlist *cells, const struct node *node, const char *current)
{
	const char *tag = text_of(node->row, "tag");

	strlist_printf(cells, "%*s%s%s", 2 * MIN(node->depth, MAX_INDENT), "", tag,
		       streq(tag, current) ? " *" : "");
	for (const char *const *key = STRINGS("parent", "createdAt", "bytes"); *key; key++)
		strlist_add_owned(cells, field_text(json_get(node->row, *key)));
	if (json_get(node->row, "problem"))
		report_warning("%s", text_of(node->row, "problem"));
}

void print_checkpoint_tree(const cJSON *list)
{
	const cJSON *rows = json_get(list, "checkpoints");
	AUTO(free) struct node *nodes =
		xcalloc((size_t)cJSON_GetArraySize(rows) + 1, sizeof(*nodes));
	AUTO(strlist_release) struct strlist cells = { 0 };
	struct node root = { 0 };

	link_nodes(&root, nodes, rows);
	if (!root.children) {
		report_note("there are no checkpoints yet");
		return;
	}
	strlist_add_all(&cells, STRINGS("TAG", "PARENT", "CREATED", "SIZE"));
	for (struct node *node = push_children(&root, NULL); node;
	     node = push_children(node, node->pending))
		add_row(&cells, node, text_of(list, "current"));
	print_table(&cells, COLUMNS);
	if (*text_of(list, "current"))
		puts("\n* the sandbox went on from here");
}
