#include "vm/mounts/own.h"

#include "util/clock.h"
#include "util/text.h"

#define REST_MS 1000

/* A larger file is dropped, since reading it back would hold up the next command. */
#define DIGEST_LEN_MAX (4 * MIB)
#define DIGEST_UNKNOWN UINT32_MAX
#define DIGEST_FACTOR UINT64_C(0x9e3779b97f4a7c15)

/* Only the guest can aim at a collision, and it would fool only itself. */
uint64_t own_digest_more(uint64_t digest, const char *data, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		digest = (digest + (unsigned char)data[i] + 1) * DIGEST_FACTOR;
		digest ^= digest >> 32;
	}
	return digest;
}

static void unsettle(struct fs *fs, struct node *node)
{
	if (!node->unsettled)
		LIST_INSERT_HEAD(&fs->unsettled, node, in_unsettled);
	node->unsettled = true;
	fs->settle_at = now_ms() + REST_MS;
}

void own_forget(struct node *node)
{
	if (node->unsettled)
		LIST_REMOVE(node, in_unsettled);
	node->unsettled = node->written = node->overtaken = false;
}

void own_name_change(struct dir *dir, const char *text, enum host_change change, struct node *node)
{
	struct own_change *own = &dir->fs->own;
	bool was_current = !node_stamp_differs(dir->node, &dir->st);

	own->names[own->names[0].dir ? 1 : 0] = (struct own_name){
		.dir = dir->node->id,
		.node = node ? node->id : 0,
		.text = text,
		.change = name_is_agreed(dir->fs, dir->node, text) ? change : CHANGED_UNKNOWN,
	};
	if (change == CHANGED_NAME_REMOVED)
		name_tell_absent(dir->fs, dir->node, text);
	if (host_stat(dir->fd, "", &dir->st) && was_current)
		node_stamp_own(dir->node, &dir->st);
}

void own_attribute_change(struct fs *fs, struct node *node)
{
	fs->own.attributes_of = node->id;
	unsettle(fs, node);
}

void own_content_change(struct fs *fs, struct node *node)
{
	fs->own.content_of = node->id;
	unsettle(fs, node);
	node->written = true;
}

void own_writer_closed(struct fs *fs, struct node *node)
{
	unsettle(fs, node);
	node->closed_writer = node->written = true;
}

void own_write(struct node *node, uint64_t size, uint64_t offset, const char *data, size_t len)
{
	if (!size)
		node->digest = node->digest_len = 0;
	if (!data || offset != size || size != node->digest_len || size + len > DIGEST_LEN_MAX) {
		node->digest_len = DIGEST_UNKNOWN;
		return;
	}
	node->digest = own_digest_more(node->digest, data, len);
	node->digest_len += (uint32_t)len;
}

bool own_is_echo(struct fs *fs, const struct node *dir, enum host_change change, const char *text)
{
	const struct name *name = name_find(fs, dir, text);
	uint64_t id = name ? name->node->id : *text ? 0 : dir->id;
	struct own_change *own = &fs->own;
	bool echo = id && ((change == CHANGED_ATTRIBUTES && id == own->attributes_of) ||
			   (change == CHANGED_CONTENT && id == own->content_of));

	for (size_t i = 0; i < ARRAY_SIZE(own->names); i++) {
		struct own_name *changed = &own->names[i];

		if (changed->dir != dir->id || !streq(changed->text, text))
			continue;

		/* It echoes once. A second such event is the host's, as when it frees a lock. */
		if (changed->change == change) {
			changed->change = CHANGED_UNKNOWN;
			echo = true;
		}
		changed->contested |= !echo && change != CHANGED_MAYBE;
	}
	return echo;
}
