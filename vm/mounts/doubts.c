/* The paths that the host has changed and the guest may not have heard of yet (bases.h). */
#include "vm/mounts/bases.h"

#include <limits.h>
#include <string.h>

#include "util/files.h"

struct doubt {
	STAILQ_ENTRY(doubt) next;
	uint64_t token; /* an acknowledgement after this one ends it */
	uint64_t root; /* of its share */
	uint64_t node; /* that the guest has at the path, or 0 */
	enum files_order_type order;
	char path[];
};

static void add(struct fs *fs, const struct share *share, const char *path, uint64_t node,
		enum files_order_type order)
{
	struct bases *bases = &fs->bases;

	if (!path)
		return;
	if (bases->doubt_count == DOUBTS_MAX) {
		bases->all_in_doubt = fs->last_drop;
		return;
	}

	struct doubt *doubt = xmalloc(sizeof(*doubt) + strlen(path) + 1);

	*doubt = (struct doubt){ .token = fs->last_drop, share->root->id, node, order };
	memcpy(doubt->path, path, strlen(path) + 1);
	bases->doubt_count++;
	STAILQ_INSERT_TAIL(&bases->doubts, doubt, next);
}

void doubts_notice_name(struct fs *fs, const struct node *dir, const char *text)
{
	AUTO(free) char *path = bases_path_in(dir, text);
	const struct name *name = name_find(fs, dir, text);

	add(fs, dir->share, path, name ? name->node->id : 0, FILES_DROP_NAME);
}

void doubts_notice_node(struct fs *fs, const struct node *node, enum files_order_type type)
{
	for (struct name *name = LIST_FIRST(&node->names); name; name = LIST_NEXT(name, of_node)) {
		AUTO(free) char *path = bases_path_in(name->dir, name->text);

		add(fs, node->share, path, node->id, node_is_dir(node) ? FILES_DROP_LISTING : type);
	}
}

static void forget_before(struct bases *bases, uint64_t token)
{
	for (struct doubt *doubt; (doubt = STAILQ_FIRST(&bases->doubts)) && doubt->token < token;) {
		STAILQ_REMOVE_HEAD(&bases->doubts, next);
		bases->doubt_count--;
		free(doubt);
	}
}

/* The guest's acknowledgement may have come just before its request. */
static const struct doubt *first_doubt(struct fs *fs)
{
	forget_before(&fs->bases, fs->acknowledged[FILES_LANE_CACHE]);
	return STAILQ_FIRST(&fs->bases.doubts);
}

static bool is_all_in_doubt(const struct fs *fs)
{
	return fs->bases.all_in_doubt > fs->acknowledged[FILES_LANE_CACHE];
}

void doubts_settle(struct fs *fs)
{
	if (first_doubt(fs) || is_all_in_doubt(fs))
		fs_ask_to_confirm(fs);
}

void doubts_release(struct bases *bases)
{
	forget_before(bases, UINT64_MAX);
}

bool is_in_doubt(struct fs *fs, const struct share *share, const char *top, const char *path)
{
	for (const struct doubt *doubt = first_doubt(fs); doubt; doubt = STAILQ_NEXT(doubt, next))
		if (doubt->root == share->root->id && path_is_within(path, doubt->path) &&
		    (doubt->order != FILES_DROP_LISTING || path_is_within(doubt->path, top)))
			return true;
	return is_all_in_doubt(fs);
}

/* The way from a directory down to the node, after that directory's path; or NULL. */
static char *path_from(const struct doubt *doubt, const struct node *node)
{
	AUTO(free) char *rest = xstrdup("");

	for (; node->id != doubt->node; node = node_parent(node)) {
		if (!node_parent(node))
			return NULL;

		AUTO(free) char *below = rest;

		rest = xasprintf("/%s%s", LIST_FIRST(&node->names)->text, below);
	}
	return xasprintf("%s%s", doubt->path, rest);
}

void doubts_add_old_paths(struct fs *fs, const struct node *node, struct strlist *paths)
{
	for (const struct doubt *doubt = first_doubt(fs); doubt; doubt = STAILQ_NEXT(doubt, next)) {
		char *path = doubt->order == FILES_DROP_NAME ? path_from(doubt, node) : NULL;

		if (path)
			strlist_add_owned(paths, path);
	}
}

bool reading_is_in_doubt(struct fs *fs, const struct node *node)
{
	for (const struct doubt *doubt = first_doubt(fs); doubt; doubt = STAILQ_NEXT(doubt, next)) {
		AUTO(free) char *old_path =
			doubt->order == FILES_DROP_NAME ? path_from(doubt, node) : NULL;

		if (old_path || (doubt->node == node->id && doubt->order == FILES_DROP_CONTENT))
			return true;
	}
	return is_all_in_doubt(fs);
}

char *bases_path_in(const struct node *dir, const char *name)
{
	AUTO(free) char *path = node_path(dir);

	if (!path || strlen(path) >= GUEST_PATH_MAX)
		return NULL;
	return *path ? xasprintf("%s/%s", path + 1, name) : xstrdup(name);
}

bool reading_find(const struct fs *fs, const struct node *node, struct reading *reading)
{
	AUTO(free) char *key = mount_spec_cow_key(&node->share->spec);

	for (struct name *name = LIST_FIRST(&node->names); name; name = LIST_NEXT(name, of_node)) {
		AUTO(free) char *path = bases_path_in(name->dir, name->text);

		if (path && reads_find(fs->reads, key, path, reading))
			return true;
	}
	return false;
}

bool reading_is_known(const struct fs *fs, const struct node *node)
{
	return reading_find(fs, node, &(struct reading){ 0 });
}
