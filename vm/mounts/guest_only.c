/*
 * A guest-only directory is a mount point that exists only in our table. The host's directory of
 * that name is not shown. When the guest makes it, the relay binds a directory of the guest's disk
 * there. Until then the name is not cached and lookups of it wait, so nobody gets in too early.
 * The relay unbinds it before it is removed or renamed, and it stays guest-only under any name.
 */
#include <limits.h>
#include <string.h>

#include "util/text.h"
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

static void order_bind(const struct request *request, const char *path)
{
	const struct mount_spec *spec = &request->node->share->spec;
	AUTO(strlist_release) struct strlist texts = { 0 };

	strlist_add_all(&texts, STRINGS(spec->name, path));
	strlist_add_all(&texts, strlist_vector(&spec->targets));
	fs_order_awaited(request->fs, FILES_BIND_GUEST_ONLY,
			 (uint64_t)request->header.uid << 32 | request->header.gid,
			 strlist_vector(&texts));
}

bool is_pnpm_store(const struct node *dir, const char *name)
{
	return node_is_root(dir) && streq(name, PNPM_STORE);
}

/* The relay makes only those that the guest's disk has from before. */
bool is_to_be_guest_only(const struct request *request, const struct dir *dir)
{
	return dir_judge(dir, request->names[0]) == GLOB_GUEST_ONLY ||
	       request->header.pid == FILES_RELAY_PID ||
	       is_pnpm_store(dir->node, request->names[0]);
}

int make_guest_only(struct request *request, const struct dir *dir)
{
	struct fs *fs = request->fs;
	const char *name = request->names[0];
	AUTO(free) char *parent = node_path(dir->node);
	AUTO(free) char *path = xasprintf("%s/%s", parent, name);
	struct entry_out entry;
	struct host_stat st;

	if (strlen(path) >= GUEST_PATH_MAX / 2)
		return ENAMETOOLONG;
	if (!dir_stat(dir, name, &st))
		return EEXIST;

	uint64_t id = ++fs->last_node;
	struct node *node = node_new(fs, dir->node->share, id,
				     (struct identity){ .ino = ~id, .type = S_IFDIR });

	node->guest_only = true;
	node->stamp.mode = S_IFDIR | 0755;
	notice_name(dir, name, node);
	order_bind(request, path + 1);
	fill_guest_only(request, &entry, node);
	buf_add(request->reply, &entry, sizeof(entry));
	return 0;
}

struct name *find_guest_only(const struct request *request)
{
	struct name *name = name_find(request->fs, request->node, request->names[0]);

	return name && name->node->guest_only ? name : NULL;
}

void remove_guest_only(struct fs *fs, struct name *name)
{
	name->node->removed = true;
	name_tell_absent(fs, name->dir, name->text);
	name_remove(fs, name);
}

int rename_guest_only(struct name *name, const struct dir *dir, const char *text)
{
	struct node *node = name->node;
	struct host_stat st;

	if (!dir_stat(dir, text, &st))
		return EEXIST;
	remove_guest_only(dir->fs, name);
	notice_name(dir, text, node);
	return 0;
}
