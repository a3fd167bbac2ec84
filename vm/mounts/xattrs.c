/* Extended attributes. Only user.* crosses: the others grant rights on the host. */
#include <fcntl.h>

#include "util/text.h"
#include "vm/mounts/request.h"
#include "vm/mounts/xattrs.h"

/* Linux's limits. */
#define KEY_MAX 255
#define VALUE_MAX (64 * KIB)

static int write_once(int dir, const char *name, const struct xattr *xattr)
{
	bool done = xattr->value ? host_set_xattr(dir, name, xattr->key, xattr->value, xattr->size,
						  xattr->flags)
				 : host_remove_xattr(dir, name, xattr->key);

	return done ? 0 : errno;
}

/* The guest could change the mode itself, so this grants it nothing. */
int xattr_write(int dir, const char *name, const struct host_stat *st, const struct xattr *xattr)
{
	mode_t mode = st->mode & GUEST_MODE_BITS;
	int error = write_once(dir, name, xattr);

	if (error != EACCES || st->mode & SET_ID_BITS ||
	    fchmodat(dir, name, mode | S_IRUSR | S_IWUSR, AT_SYMLINK_NOFOLLOW) < 0)
		return error;
	error = write_once(dir, name, xattr);
	fchmodat(dir, name, mode, AT_SYMLINK_NOFOLLOW);
	return error;
}

int xattr_change(struct fs *fs, struct node *node, struct place *place, const struct xattr *xattr)
{
	bool was_current = !node_stamp_differs(node, &place->st);
	int error = xattr_write(place_fd(place, node), place_name(place), &place->st, xattr);

	own_attribute_change(fs, node);
	if (!place_stat(place, node) && node_is(fs, node, &place->st) && was_current)
		node_stamp_own(node, &place->st);
	return error;
}

static bool is_shown(const char *key)
{
	return skip_prefix(key, FILES_XATTR_PREFIX) && !skip_prefix(key, XATTR_OWN_PREFIX);
}

static int take_key(struct request *request, const char **key)
{
	size_t len = strnlen(request->rest, request->rest_len);

	if (len == request->rest_len || len > KEY_MAX)
		return EINVAL;
	*key = request->rest;
	request->rest += len + 1;
	request->rest_len -= len + 1;
	return is_shown(*key) ? 0 : EOPNOTSUPP;
}

static int find(struct place *place, const struct request *request)
{
	if (!xattrs_fit(request->node->identity.type) || request->node->guest_only)
		return EOPNOTSUPP;

	int error = place_find(place, request->fs, request->node);

	if (!error)
		notice_stat(request->fs, request->node, &place->st);
	return error;
}

/* A request with no room asks for the size. */
static int reply_with(struct request *request, const char *data, size_t len)
{
	const uint32_t size[2] = { (uint32_t)len };
	uint32_t room = request->in.xattr.size;

	if (room && len > room)
		return ERANGE;
	buf_add(request->reply, room ? data : (const char *)size, room ? len : sizeof(size));
	return 0;
}

int serve_getxattr(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	AUTO(free) char *value = xmalloc(VALUE_MAX);
	const char *key;
	int error = take_key(request, &key);

	if (error || (error = find(&place, request)))
		return error;

	ssize_t len = host_get_xattr(place_fd(&place, request->node), place_name(&place), key,
				     value, VALUE_MAX);

	return len < 0 ? errno : reply_with(request, value, (size_t)len);
}

/* A failure lists none. An overlay asks before each copy, and would fail the guest's write. */
int serve_listxattr(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	AUTO(buf_release) struct buf shown = { 0 };
	AUTO(free) char *keys = xmalloc(VALUE_MAX);
	ssize_t len = find(&place, request) ? 0
					    : host_list_xattrs(place_fd(&place, request->node),
							       place_name(&place), keys, VALUE_MAX);

	for (ssize_t at = 0; at < len; at += (ssize_t)strlen(keys + at) + 1)
		if (is_shown(keys + at))
			buf_add(&shown, keys + at, strlen(keys + at) + 1);
	return reply_with(request, buf_str(&shown), shown.len);
}

int serve_setxattr(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	struct xattr xattr = { .size = request->in.xattr.size, .flags = request->in.xattr.flags };
	int error = take_key(request, &xattr.key);

	if (error || (error = find(&place, request)))
		return error;
	if (xattr.size != request->rest_len || xattr.size > VALUE_MAX)
		return EINVAL;
	xattr.value = request->rest;
	return xattr_change(request->fs, request->node, &place, &xattr);
}

int serve_removexattr(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;
	struct xattr xattr = { 0 };
	int error = take_key(request, &xattr.key);

	if (error || (error = find(&place, request)))
		return error;
	return xattr_change(request->fs, request->node, &place, &xattr);
}
