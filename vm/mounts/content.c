/* Requests about what a file holds. A write reaches the host before the guest's call returns. */
#include <fcntl.h>
#include <limits.h>

#include "util/files.h"
#include "util/os.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/git_view.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/request.h"

static bool is_range(uint64_t offset, uint64_t length)
{
	return offset <= INT64_MAX && length <= INT64_MAX - offset;
}

int serve_read(struct request *request)
{
	const struct io_in *in = &request->in.io;

	if (in->size > FILES_DATA_MAX || !is_range(in->offset, in->size))
		return EINVAL;

	int error = file_open(request->fs, request->node, false);

	if (error || (error = reading_notice_file(request)))
		return error;
	listing_count_read(request->node);
	if (git_serve_read(request))
		return 0;

	/* A short reply tells the kernel that the file ends there. */
	while (request->reply->len < in->size) {
		size_t done = request->reply->len;
		ssize_t len = pread(request->node->fd, buf_reserve(request->reply, in->size - done),
				    in->size - done, (off_t)(in->offset + done));

		if (len == 0)
			break;
		if (len > 0)
			buf_commit(request->reply, (size_t)len);
		else if (errno != EINTR)
			return errno;
	}
	return 0;
}

int begin_write(struct request *request, struct host_stat *st)
{
	struct node *node = request->node;
	int error = file_open(request->fs, node, true);

	if (error)
		return error;
	if (!host_stat(node->fd, "", st))
		return errno;
	notice_stat(request->fs, node, st);
	own_content_change(request->fs, node);

	/* The host's kernel would leave these bits on if esq runs as root. */
	if (st->mode & SET_ID_BITS) {
		if (fchmod(node->fd, st->mode & GUEST_MODE_BITS) < 0)
			return errno;
		drop_cached(request->fs, node);
	}
	return 0;
}

void end_write(struct request *request, struct host_stat *st)
{
	struct node *node = request->node;

	if (!host_stat(node->fd, "", st))
		return;
	node_stamp_own(node, st);

	/* The host must be able to run a program as soon as the guest has built it. */
	if (st->mode & S_IXUSR && !LIST_EMPTY(&node->names))
		file_close(request->fs, node);
}

/* Only the kernel can find the end and write there in one step. */
static bool append_all(int fd, const void *data, size_t len)
{
	bool written = fcntl(fd, F_SETFL, O_APPEND) == 0 && write_all(fd, data, len);
	int error = errno;

	fcntl(fd, F_SETFL, 0);
	errno = error;
	return written;
}

int serve_write(struct request *request)
{
	const struct io_in *in = &request->in.io;
	struct host_stat st;

	if (in->size != request->rest_len || !is_range(in->offset, in->size))
		return EINVAL;

	int error = begin_write(request, &st);

	if (error)
		return error;

	/* The host may have appended since the guest learnt the size. */
	bool appends = in->open_flags & GUEST_O_APPEND && !(in->io_flags & WRITE_FROM_CACHE);
	uint64_t offset = appends ? st.size : in->offset;
	uint64_t expected_size = MAX(st.size, offset + in->size);
	uint32_t out[2] = { in->size };

	own_write(request->node, st.size, offset, request->rest, in->size);
	if (!(appends ? append_all(request->node->fd, request->rest, in->size)
		      : pwrite_all(request->node->fd, request->rest, in->size, (off_t)offset)))
		error = errno;
	end_write(request, &st);
	if (error || offset != in->offset || st.size != expected_size) {
		drop_cached(request->fs, request->node);
		notice_growth(request->fs, request->node);
	}
	buf_add(request->reply, out, sizeof(out));
	return error;
}

int serve_fallocate(struct request *request)
{
	const struct fallocate_in *in = &request->in.fallocate;
	struct host_stat st;
	int error = is_range(in->offset, in->length) ? begin_write(request, &st) : EFBIG;

	if (error)
		return error;
	own_write(request->node, st.size, 0, NULL, 0);
	if (!host_allocate(request->node->fd, in->mode, (off_t)in->offset, (off_t)in->length))
		error = errno;
	end_write(request, &st);
	return error;
}

int serve_lseek(struct request *request)
{
	const struct lseek_in *in = &request->in.lseek;

	if (in->whence != GUEST_SEEK_DATA && in->whence != GUEST_SEEK_HOLE)
		return EINVAL;

	int error = is_range(in->offset, 0) ? file_open(request->fs, request->node, false) : ENXIO;

	if (error)
		return error;

	reading_notice_seek(request);

	int64_t found = in->whence == GUEST_SEEK_DATA
				? os_find_data(request->node->fd, (off_t)in->offset)
				: os_find_hole(request->node->fd, (off_t)in->offset);

	if (found < 0)
		return errno;
	buf_add(request->reply, &found, sizeof(found));
	return 0;
}

int serve_readlink(struct request *request)
{
	AUTO(place_close) struct place place = PLACE_INIT;

	if (!S_ISLNK(request->node->identity.type))
		return EINVAL;

	int error = place_find(&place, request->fs, request->node);

	if (error)
		return error;

	ssize_t len = readlinkat(place.dir.fd, place.name, buf_reserve(request->reply, PATH_MAX),
				 PATH_MAX - 1);

	if (len < 0)
		return errno;
	buf_commit(request->reply, (size_t)len);
	return reading_notice_link(request);
}

int serve_fsync(struct request *request)
{
	int error = file_open(request->fs, request->node, false);

	if (error)
		return error;
	return host_sync(request->node->fd, request->in.fsync.flags & FSYNC_DATA_ONLY) ? 0 : errno;
}

int serve_fsyncdir(struct request *request)
{
	AUTO(dir_close) struct dir dir = DIR_INIT;
	int error = dir_open(&dir, request->fs, request->node);

	if (error)
		return request->node->removed ? 0 : error;

	AUTO(close) int fd = openat(dir.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && host_sync(fd, false) ? 0 : errno;
}
