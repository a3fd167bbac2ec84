#include "vm/mounts/owners.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/text.h"
#include "vm/mounts/xattrs.h"

#define OWNER_KEY XATTR_OWN_PREFIX "owner"

struct owner_text {
	char text[24]; /* UID:GID */
};

/*
 * git's index records each file's owner, and the host's git and the guest's share it. But programs
 * want to own their directories, and most run as root.
 */
static struct owner usual_owner(const struct host_stat *st)
{
	return S_ISDIR(st->mode) ? (struct owner){ 0, 0 } : (struct owner){ st->uid, st->gid };
}

static bool same_owner(struct owner a, struct owner b)
{
	return a.uid == b.uid && a.gid == b.gid;
}

static bool read_owner(int dir, const char *name, struct owner *owner)
{
	struct owner_text stored = { "" };
	uint64_t uid, gid;

	if (host_get_xattr(dir, name, OWNER_KEY, stored.text, sizeof(stored.text) - 1) < 0)
		return false;

	char *colon = strchr(stored.text, ':');

	if (colon)
		*colon = '\0';
	errno = EINVAL;
	if (!colon || !parse_uint(stored.text, 0, UINT32_MAX - 1, &uid) ||
	    !parse_uint(colon + 1, 0, UINT32_MAX - 1, &gid))
		return false;
	*owner = (struct owner){ (uint32_t)uid, (uint32_t)gid };
	return true;
}

void owner_refresh(struct node *node, int dir, const char *name, const struct host_stat *st)
{
	if (!xattrs_fit(st->mode) || node->keeps_owner || node->guest_only ||
	    (node->owner_read_at == timespec_ns(st->ctime) && !node->stamp_is_fresh))
		return;
	node->owner_read_at = timespec_ns(st->ctime);

	/* A mode that forbids reading also hides the attribute. */
	node->has_owner =
		read_owner(dir, name, &node->owner) || (errno == EACCES && node->has_owner);
}

struct owner owner_of(const struct node *node, const struct host_stat *st)
{
	const struct node *dir = node_parent(node);

	if (node->has_owner)
		return node->owner;
	return !xattrs_fit(st->mode) && dir && dir->has_owner ? dir->owner : usual_owner(st);
}

void owner_keep(struct node *node, struct owner owner)
{
	node->owner = owner;
	node->has_owner = node->keeps_owner = true;
}

/* The usual owner needs no note. */
static struct xattr note_of(struct owner owner, const struct host_stat *st, struct owner_text *room)
{
	snprintf(room->text, sizeof(room->text), "%" PRIu32 ":%" PRIu32, owner.uid, owner.gid);
	return (struct xattr){ OWNER_KEY, same_owner(owner, usual_owner(st)) ? NULL : room->text,
			       strlen(room->text) };
}

/* Root needs to own nothing, so the files of most sandboxes get no note. */
bool owner_store_maker(const struct request *request, const struct dir *dir, mode_t type)
{
	const struct owner maker = { request->header.uid, request->header.gid };
	const char *name = request->names[0];
	struct owner_text room;
	struct host_stat st;

	if (!maker.uid || request->header.opcode == OP_LINK)
		return true;
	if (!xattrs_fit(type) || !host_stat(dir->fd, name, &st))
		return false;

	const struct xattr note = note_of(maker, &st, &room);

	return !note.value || !xattr_write(dir->fd, name, &st, &note);
}

int owner_change(const struct request *request, struct place *place)
{
	const struct setattr_in *in = &request->in.setattr;
	struct node *node = request->node;
	struct owner old = owner_of(node, &place->st);
	struct owner new = { in->valid & SET_UID ? in->uid : old.uid,
			     in->valid & SET_GID ? in->gid : old.gid };
	struct owner_text room;

	/* The kernel leaves this to us. cp -a counts on it to keep a user's copies that user's. */
	if (request->header.uid && new.uid != old.uid &&new.uid != request->header.uid)
		return EPERM;
	if (same_owner(old, new))
		return 0;

	const struct xattr note = note_of(new, &place->st, &room);

	owner_keep(node, new);
	if (xattrs_fit(place->st.mode) && !node->guest_only &&
	    !xattr_change(request->fs, node, place, &note)) {
		node->keeps_owner = false;
		node->has_owner = note.value;
	}
	return 0;
}
