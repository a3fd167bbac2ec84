/* Reading and writing whole files. */
#include <fcntl.h>

#include "agent/tasks/files/call.h"

#define READ_SIZE (256 * KIB)
#define TOO_LARGE "it is larger than 8 MiB"

/* Looks first, since merely opening a device or a FIFO can block or have effects. */
static int open_regular(struct call *call, int flags, mode_t mode)
{
	struct stat info;

	if (stat(call->path, &info) == 0 && !S_ISREG(info.st_mode)) {
		AUTO(close) int reached = open_path(call, call->path, O_PATH, 0);

		if (reached >= 0)
			refuse(call, EISDIR, "it is not a regular file");
		return -1;
	}
	return open_path(call, call->path, flags | O_NONBLOCK | O_NOCTTY, mode);
}

bool read_call(struct call *call)
{
	AUTO(close) int file = open_regular(call, O_RDONLY, 0);
	AUTO(buf_release) struct buf content = { 0 };
	struct stat info;

	if (file < 0 || fstat(file, &info) < 0)
		return false;
	if (info.st_size > (off_t)FILE_MAX_BYTES)
		return refuse(call, EFBIG, TOO_LARGE);

	/* The size is only a hint: files in /proc claim to be empty. */
	size_t step = info.st_size ? MIN((size_t)info.st_size + 1, READ_SIZE) : 4 * KIB;

	for (ssize_t count; (count = read(file, buf_reserve(&content, step), step));) {
		if (count < 0)
			return false;
		buf_commit(&content, (size_t)count);
		if (content.len > FILE_MAX_BYTES)
			return refuse(call, EFBIG, TOO_LARGE);
	}
	record_add(call->reply, FILE_TAG_DATA, content.data, content.len);
	return true;
}

bool write_call(struct call *call)
{
	AUTO(close) int file = open_regular(call, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	struct field content;

	if (!record_find(call->request, FILE_TAG_DATA, &content))
		content = (struct field){ 0 };
	return file >= 0 && write_fully(file, content.data, content.size) &&
	       close(take_fd(&file)) == 0;
}
