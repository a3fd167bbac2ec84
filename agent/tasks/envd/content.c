/* Streaming files out and in. */
#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "agent/tasks/envd/call.h"
#include "agent/tasks/files/call.h"
#include "util/bytes.h"

/* Spares a transfer most switches between this task and the agent. */
#define WIDE_PIPE (512 * KIB)

/* Looks first, since merely opening a device or a FIFO can block or have effects. */
static void refuse_special(const char *path)
{
	struct stat info;

	if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
		envd_fail(ENVD_INVALID, "path '%.800s' is %s", path,
			  S_ISDIR(info.st_mode) ? "a directory" : "not a regular file");
}

/* Reads straight into a record, whose one field is then made as long as what came. */
static size_t read_piece(int file, const char *path, size_t most, struct buf *piece)
{
	size_t start = record_begin(piece, ENVD_DATA), len = 0;
	ssize_t count = 1;

	record_add(piece, ENVD_TAG_BYTES, "", 0);
	for (char *data = buf_reserve(piece, most); count && len < most; len += (size_t)count)
		if ((count = read(file, data + len, most - len)) < 0)
			envd_fail_to("read", path);
	store_be32(piece->data + piece->len - sizeof(uint32_t), (uint32_t)len);
	buf_commit(piece, len);
	record_end(piece, start);
	return len;
}

void envd_read(struct envd_call *call)
{
	AUTO(buf_release) struct buf piece = { 0 };
	struct stat info;

	refuse_special(call->path);

	AUTO(close) int file = open(call->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (file < 0 && (errno == ENOENT || errno == ENOTDIR))
		envd_fail(ENVD_MISSING, "path '%.800s' does not exist", call->path);
	if (file < 0 || fstat(file, &info) < 0)
		envd_fail_to("read", call->path);

	/* Files in /proc claim to be empty, and those in /sys to fill a page. */
	size_t len = read_piece(file, call->path, ENVD_DATA_SIZE, &piece);
	uint64_t size = len < ENVD_DATA_SIZE            ? len
			: (uint64_t)info.st_size >= len ? (uint64_t)info.st_size
							: UINT64_MAX;
	size_t start = record_begin(&call->answers, ENVD_STARTED);

	if (size != UINT64_MAX)
		record_add_number(&call->answers, ENVD_TAG_SIZE, size);
	record_end(&call->answers, start);
	envd_send(&call->answers);
	envd_send(&piece);
	while (len && (size -= len)) {
		len = read_piece(file, call->path, MIN(size, ENVD_DATA_SIZE), &piece);
		envd_send(&piece);
	}
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* In place, so that the file keeps its mode and its other names. */
static int open_for_writing(const struct envd_call *call, char *path)
{
	static void *written;
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	char *const *first = tsearch(path, &written, compare_paths);

	if (first && *first != path)
		envd_fail(ENVD_INVALID,
			  "the upload has several files for '%.800s'; only the first "
			  "of them was written",
			  path);
	refuse_special(path);

	int file = open(path, flags, 0666);

	if (file < 0 && errno == ENOENT) {
		envd_make_parents(call, path);
		file = open(path, flags, 0666);
	}
	if (file < 0)
		envd_fail_to("write", path);
	envd_give_to_user(call, path);
	return file;
}

static void finish_file(struct envd_call *call, int file, const char *path)
{
	if (close(file) < 0)
		envd_fail_to("write", path);
	envd_set_metadata(call, path);

	size_t start = record_begin(&call->answers, ENVD_WRITTEN);

	record_add_string(&call->answers, ENVD_TAG_PATH, path);
	envd_add_metadata(&call->answers, path);
	record_end(&call->answers, start);
}

/* The answers wait for the end, since the host reads none while it sends. */
void envd_write(struct envd_call *call)
{
	AUTO(buf_release) struct buf storage = { 0 };
	struct record record;
	struct field bytes;
	char *path = NULL;
	int file = -1;

	fcntl(STDIN_FILENO, F_SETPIPE_SZ, WIDE_PIPE);
	while (envd_receive(STDIN_FILENO, &storage, &record)) {
		if (record.type == ENVD_DATA && record_find(&record, ENVD_TAG_BYTES, &bytes)) {
			if (!write_fully(file, bytes.data, bytes.size))
				envd_fail_to("write", path);
			continue;
		}
		if (path)
			finish_file(call, file, path);
		if (record.type != ENVD_FILE)
			return;
		path = envd_path(call, &record, ENVD_TAG_PATH);
		file = open_for_writing(call, path);
	}
	envd_fail(ENVD_BROKEN, "the upload was cut short");
}
