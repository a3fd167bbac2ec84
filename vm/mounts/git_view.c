#include "vm/mounts/git_view.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/git_dir.h"
#include "vm/mounts/git_text.h"

static bool protects_name(const struct fs *fs, const struct node *dir, const char *name)
{
	const struct mount_spec *spec = &dir->share->spec;

	if (spec->work_tree) {
		AUTO(free) char *path = bases_path_in(dir, name);

		return !path || !git_dir_may_change(spec, path);
	}
	if (!node_is_root(dir) || !fs_git_share(fs, dir->share))
		return false;

	AUTO(spelling_release) struct spelling spelling = spelling_of_name(name);

	return spelling_is(&spelling, ".git");
}

bool git_protects(const struct fs *fs, const struct node *node)
{
	for (struct name *name = LIST_FIRST(&node->names); name; name = LIST_NEXT(name, of_node))
		if (protects_name(fs, name->dir, name->text))
			return true;

	/* With no name it may be the old config, which the host has moved aside. */
	return node->share->spec.work_tree && LIST_EMPTY(&node->names) && !node->removed;
}

bool git_forbids(const struct request *request)
{
	const struct fs *fs = request->fs;
	const struct node *node = request->node;
	const struct node *other = node_by_id(fs, request->in.number);
	const char *name = request->names[0];
	bool is_git_dir = node->share->spec.work_tree;

	switch (request->header.opcode) {
	case OP_SYMLINK: /* the host's git would write through it */
	case OP_MKNOD:
		return is_git_dir || protects_name(fs, node, name);
	case OP_MKDIR: /* a bare repository starts with no logs */
		return protects_name(fs, node, name) &&
		       !(node_is_root(node) && streq(name, "logs"));
	case OP_LINK:
		return protects_name(fs, node, name) || (other && git_protects(fs, other));
	case OP_RENAME:
	case OP_RENAME2:
		return protects_name(fs, node, name) ||
		       (other && protects_name(fs, other, request->names[1]));
	default:
		return name ? protects_name(fs, node, name) : git_protects(fs, node);
	}
}

static bool is_file_named(const struct node *node, const char *name)
{
	return S_ISREG(node->identity.type) && !LIST_EMPTY(&node->names) &&
	       streq(LIST_FIRST(&node->names)->text, name);
}

static bool read_node(struct fs *fs, struct node *node, struct buf *text)
{
	AUTO(place_close) struct place place = PLACE_INIT;

	return !place_find(&place, fs, node) && place.name &&
	       git_read_text(place.dir.fd, place.name, text);
}

/* Also that of a submodule in the work tree. This grants nothing, so the file may be believed. */
static bool point_to_git_dir(struct fs *fs, struct node *node, struct buf *text)
{
	const struct share *git = fs_git_share(fs, node->share);
	AUTO(buf_release) struct buf stored = { 0 };
	AUTO(free) char *path = git ? node_path(node_parent(node)) : NULL;

	if (!path || !read_node(fs, node, &stored))
		return false;

	AUTO(free) char *dir = xasprintf("%s%s", node->share->spec.host_path, path);
	AUTO(free) char *named =
		git_resolve(dir, git_pointer_path(buf_str(&stored), GIT_POINTER_PREFIX));

	if (!named || !path_is_within(named, git->spec.host_path))
		return false;
	buf_printf(text, GIT_POINTER_PREFIX GIT_DIRS_IN_GUEST "/%s%s\n", node->share->spec.name,
		   named + strlen(git->spec.host_path));
	return true;
}

/* Or `git worktree prune` would take the work tree for gone. */
static bool point_to_work_tree(const struct node *node, struct buf *text)
{
	const struct mount_spec *spec = &node->share->spec;
	AUTO(free) char *dir = spec->work_tree ? node_path(node_parent(node)) : NULL;

	if (!dir || !streq(dir, spec->own_git_dir))
		return false;
	buf_printf(text, "%s/.git\n", spec->work_tree->targets.items[0]);
	return true;
}

bool git_pointer_for_guest(struct fs *fs, struct node *node, struct buf *text)
{
	return (is_file_named(node, ".git") && point_to_git_dir(fs, node, text)) ||
	       (is_file_named(node, "gitdir") && point_to_work_tree(node, text));
}

/* Without core.worktree, git takes the directory of the .git file, at whichever guest path. */
static bool config_for_guest(struct fs *fs, struct node *node, struct buf *text)
{
	if (!node->share->spec.work_tree ||
	    !(is_file_named(node, "config") || is_file_named(node, "config.worktree")) ||
	    !read_node(fs, node, text) || !text->len)
		return false;
	free(git_config_take_work_tree(text->data));
	return true;
}

bool git_serve_read(struct request *request)
{
	AUTO(buf_release) struct buf text = { 0 };
	const struct io_in *in = &request->in.io;

	if (!git_pointer_for_guest(request->fs, request->node, &text) &&
	    !config_for_guest(request->fs, request->node, &text))
		return false;
	if (in->offset < text.len)
		buf_add(request->reply, text.data + in->offset,
			MIN(in->size, text.len - in->offset));
	return true;
}
