/*
 * A guest-only directory is a mount point that exists only in our table. The host's directory of
 * that name is not shown. When the guest makes it, the relay binds a directory of the guest's disk
 * there. Until then the name is not cached and lookups of it wait, so nobody gets in too early.
 */
#include <limits.h>
#include <string.h>

#include "vm/mounts/request.h"

void fill_guest_only(const struct request *request, struct entry_out *entry, struct node *node)
{
	struct host_stat st = { .mode = node->stamp.mode, .nlink = 2 };

	node->lookups++;
	*entry = (struct entry_out){
		.node = node->id,
		.entry_valid_s = fs_awaits(request->fs, FILES_LANE_MOUNT) ? 0 : CACHE_FOR_GOOD,
	};
	entry->attr_valid_s = fill_attr(request, &entry->attr, node, &st, -1);
}

static void order_bind(struct fs *fs, const struct mount_spec *spec, const char *path)
{
	AUTO(strlist_release) struct strlist texts = { 0 };

	strlist_add_all(&texts, STRINGS(spec->name, path));
	strlist_add_all(&texts, strlist_vector(&spec->targets));
	fs_order_awaited(fs, FILES_BIND_GUEST_ONLY, 0, strlist_vector(&texts));
}

int make_guest_only(struct request *request, const struct dir *dir)
{
	struct fs *fs = request->fs;
	const char *name = request->names[0];
	AUTO(free) char *parent = node_path(dir->node);
	AUTO(free) char *path = xasprintf("%s/%s", parent, name);
	struct entry_out entry;
	struct host_stat st;

	if (strlen(path) >= PATH_MAX / 2)
		return ENAMETOOLONG;
	if (!dir_stat(dir, name, &st))
		return EEXIST;

	uint64_t id = ++fs->last_node;
	struct node *node = node_new(fs, dir->node->share, id,
				     (struct identity){ .ino = ~id, .type = S_IFDIR });

	node->guest_only = true;
	node->stamp.mode = S_IFDIR | 0755;
	notice_name(dir, name, node);
	order_bind(fs, &node->share->spec, path + 1);
	fill_guest_only(request, &entry, node);
	buf_add(request->reply, &entry, sizeof(entry));
	return 0;
}
