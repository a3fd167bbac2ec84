/* Checks the shape of what the guest sends, in this one place, and hands it to its handler. */
#include "vm/mounts/request.h"

#include <limits.h>

#include "util/text.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/git_view.h"
#include "vm/mounts/locks.h"
#include "vm/mounts/owners.h"

/* Linux keeps the numbers from here on for itself, but NFS and others let some out. */
#define FIRST_PRIVATE_ERRNO 512
#define PRIVATE_ENOTSUPP 524

struct operation {
	handler_fn *serve;
	size_t in_size;
	unsigned names;
	bool writes;
};

static int serve_release(struct request *request)
{
	(void)request;
	return 0;
}

/* The rest get ENOSYS. The kernel then opens and flushes files without asking us. */
static const struct operation operations[OP_COUNT] = {
	[OP_LOOKUP] = { serve_lookup, 0, 1 },
	[OP_GETATTR] = { serve_getattr },
	[OP_SETATTR] = { serve_setattr, sizeof(struct setattr_in), .writes = true },
	[OP_READLINK] = { serve_readlink },
	[OP_SYMLINK] = { serve_symlink, 0, 1, .writes = true },
	[OP_MKNOD] = { serve_mknod, sizeof(struct mknod_in), 1, .writes = true },
	[OP_MKDIR] = { serve_mkdir, sizeof(struct mkdir_in), 1 }, /* unless it is guest-only */
	[OP_UNLINK] = { serve_unlink, 0, 1, .writes = true },
	[OP_RMDIR] = { serve_rmdir, 0, 1, .writes = true },
	[OP_RENAME] = { serve_rename, sizeof(uint64_t), 2, .writes = true },
	[OP_LINK] = { serve_link, sizeof(uint64_t), 1, .writes = true },
	[OP_READ] = { serve_read, sizeof(struct io_in) },
	[OP_WRITE] = { serve_write, sizeof(struct io_in), .writes = true },
	[OP_STATFS] = { serve_statfs },
	[OP_RELEASE] = { serve_release },
	[OP_FSYNC] = { serve_fsync, sizeof(struct fsync_in) },
	[OP_SETXATTR] = { serve_setxattr, sizeof(struct xattr_in), .writes = true },
	[OP_GETXATTR] = { serve_getxattr, sizeof(struct xattr_in) },
	[OP_LISTXATTR] = { serve_listxattr, sizeof(struct xattr_in) },
	[OP_REMOVEXATTR] = { serve_removexattr, .writes = true },
	[OP_FSYNCDIR] = { serve_fsyncdir, sizeof(struct fsync_in) },
	[OP_GETLK] = { serve_lock, sizeof(struct files_lock) },
	[OP_SETLK] = { serve_lock, sizeof(struct files_lock) },
	[OP_ACCESS] = { serve_access, sizeof(uint32_t) },
	[OP_CREATE] = { serve_create, sizeof(struct create_in), 1, .writes = true },
	[OP_IOCTL] = { serve_ioctl, sizeof(struct ioctl_in) },
	[OP_FALLOCATE] = { serve_fallocate, sizeof(struct fallocate_in), .writes = true },
	[OP_READDIRPLUS] = { serve_readdirplus, sizeof(struct io_in) },
	[OP_RENAME2] = { serve_rename, sizeof(struct rename_in), 2, .writes = true },
	[OP_LSEEK] = { serve_lseek, sizeof(struct lseek_in) },
};

static bool take(struct request *request, void *to, size_t size)
{
	if (request->rest_len < size)
		return false;
	memcpy(to, request->rest, size);
	request->rest += size;
	request->rest_len -= size;
	return true;
}

static int take_name(struct request *request, const char **name)
{
	size_t len = strnlen(request->rest, request->rest_len);

	*name = request->rest;
	if (len == request->rest_len || !len || strchr(*name, '/') || streq(*name, ".") ||
	    streq(*name, ".."))
		return EINVAL;
	request->rest += len + 1;
	request->rest_len -= len + 1;
	return len > NAME_MAX ? ENAMETOOLONG : 0;
}

static int look_up_share(struct request *request)
{
	for (size_t i = 0; i < request->fs->share_count; i++) {
		struct node *root = request->fs->shares[i]->root;
		struct host_stat st = { .mode = S_IFDIR, .nlink = 1 };
		struct entry_out entry = { .node = root->id, .entry_valid_s = CACHE_FOR_GOOD };

		if (!streq(root->share->id, request->names[0]))
			continue;
		entry.attr.mode = S_IFDIR;
		if (host_stat(root->share->root_fd, "", &st)) {
			owner_refresh(root, root->share->root_fd, ".", &st);
			entry.attr_valid_s =
				fill_attr(request, &entry.attr, root, &st, root->share->root_fd);
		}
		buf_add(request->reply, &entry, sizeof(entry));
		return 0;
	}
	return ENOENT;
}

static int serve_hub(struct request *request)
{
	struct attr_out attr = { .attr = { .ino = HUB_NODE, .mode = S_IFDIR | 0500, .nlink = 2 } };
	struct statfs_out empty = { 0 };

	switch (request->header.opcode) {
	case OP_LOOKUP:
		return look_up_share(request);
	case OP_GETATTR:
		buf_add(request->reply, &attr, sizeof(attr));
		return 0;
	case OP_STATFS:
		buf_add(request->reply, &empty, sizeof(empty));
		return 0;
	case OP_READDIRPLUS:
		return 0;
	default:
		return EACCES;
	}
}

/*
 * ENOSYS would turn the operation off for every mount, and make each fsync succeed unasked. A reply
 * with a private number is refused, and its request then waits for ever.
 */
static int fit_for_guest(int error)
{
	if (error == ENOSYS || error == PRIVATE_ENOTSUPP)
		return EOPNOTSUPP;
	return error >= FIRST_PRIVATE_ERRNO ? EIO : error;
}

static int serve_node(struct request *request, const struct operation *operation)
{
	struct fs *fs = request->fs;

	if (request->header.opcode == OP_SETATTR && request->header.pid == FILES_RELAY_PID)
		return serve_raised_event(request);
	if (operation->writes && request->node->share->spec.read_only)
		return EROFS;
	if ((operation->writes || request->header.opcode == OP_MKDIR) && git_forbids(request))
		return EROFS;

	bool fenced = operation->writes && locks_fence(fs, request->node, request->header.pid);
	int error = fenced ? EIO : operation->serve(request);

	own_end_request(fs, error);
	return error;
}

static int serve(struct request *request)
{
	uint32_t opcode = request->header.opcode;

	if (opcode >= OP_COUNT || !operations[opcode].serve)
		return ENOSYS;

	const struct operation *operation = &operations[opcode];
	int error = take(request, &request->in, operation->in_size) ? 0 : EINVAL;

	for (unsigned i = 0; i < operation->names && !error; i++)
		error = take_name(request, &request->names[i]);
	if (error)
		return error;
	if (request->header.node == HUB_NODE)
		return serve_hub(request);

	/* So that every event read after the request is either its echo or as new as it. */
	fs_read_changes(request->fs);
	request->node = node_by_id(request->fs, request->header.node);
	if (!request->node)
		return ESTALE;
	request->node->lookups++;
	error = fit_for_guest(serve_node(request, operation));
	node_forget(request->fs, request->node, 1);
	return error;
}

static void answer(struct request *request, struct buf *to)
{
	struct fs *fs = request->fs;

	fs->requests++;
	buf_truncate(request->reply, 0);

	int error = serve(request);
	size_t len = error ? 0 : request->reply->len;
	struct out_header header = {
		.len = (uint32_t)(sizeof(header) + len),
		.error = -host_errno_for_guest(error),
		.unique = request->header.unique,
	};
	AUTO(buf_release) struct buf delayed = { 0 };
	bool delays = request->awaited && request->header.pid != FILES_RELAY_PID;

	buf_add(delays ? &delayed : to, &header, sizeof(header));
	buf_add(delays ? &delayed : to, buf_str(request->reply), len);
	if (delays && !delay_reply(fs, request->awaited, &delayed))
		buf_add(to, delayed.data, delayed.len);
}

static void forget(struct fs *fs, struct forget_one one)
{
	struct node *node = node_by_id(fs, one.node);

	if (node)
		node_forget(fs, node, one.count);
}

static void take_ack(struct request *request)
{
	struct fs *fs = request->fs;
	struct files_ack ack;

	_Static_assert(sizeof(ack) == sizeof(request->header), "an ack is a request's header");
	memcpy(&ack, &request->header, sizeof(ack));
	if (ack.lane >= FILES_LANES || ack.token > fs->awaited[ack.lane] ||
	    ack.token <= fs->acknowledged[ack.lane])
		return;
	fs->acknowledged[ack.lane] = ack.token;
	if (!*fs->failure) {
		size_t len = MIN(request->rest_len, FILES_FAILURE_MAX);

		memcpy(fs->failure, request->rest, len);
		fs->failure[len] = '\0';
	}
	if (!fs_awaits(fs, FILES_LANE_MOUNT))
		release_replies(fs, AWAIT_MOUNTS);
}

static void take_offer(struct request *request)
{
	struct files_offer offer = { 0 };

	if (request->fs->offer || !take(request, offer.frames, sizeof(offer.frames)))
		return;
	request->fs->offer = xmalloc(sizeof(offer));
	*request->fs->offer = offer;
}

static void take_message(struct request *request, struct buf *to)
{
	struct forget_one one = { .node = request->header.node };

	switch (request->header.opcode) {
	case FILES_ACK:
		take_ack(request);
		break;
	case FILES_OFFER:
		take_offer(request);
		break;
	case OP_FORGET:
		if (take(request, &one.count, sizeof(one.count)))
			forget(request->fs, one);
		break;
	case OP_BATCH_FORGET:
		/* The length says as much as the count that comes first. */
		if (take(request, &request->in.number, sizeof(request->in.number)))
			while (take(request, &one, sizeof(one)))
				forget(request->fs, one);
		break;
	default:
		/* A reply to request 0 would read as an order. */
		if (request->header.unique)
			answer(request, to);
	}
}

void fs_serve_one(struct fs *fs, const char *message, struct buf *to)
{
	struct request request = { .fs = fs, .reply = &fs->reply };

	memcpy(&request.header, message, sizeof(request.header));
	request.rest = message + sizeof(request.header);
	request.rest_len = request.header.len - sizeof(request.header);
	take_message(&request, to);
}

bool fs_receive(struct fs *fs, struct buf *in)
{
	while (in->len >= sizeof(struct in_header) && fs->out.len < FS_BACKLOG_MAX) {
		uint32_t len;

		memcpy(&len, in->data, sizeof(len));
		if (len < sizeof(struct in_header) || len > FILES_MESSAGE_MAX)
			return false;
		if (in->len < len)
			break;
		fs_serve_one(fs, in->data, &fs->out);
		buf_consume(in, len);
	}
	return true;
}
