#include "util/files.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>

#include "util/clock.h"
#include "util/os.h"
#include "util/text.h"

#define READ_CHUNK (64 * KIB)

bool wait_fd(int fd, short events, int64_t deadline)
{
	for (;;) {
		struct pollfd watch = { .fd = fd, .events = events };
		int ready = os_poll(&watch, 1, ms_until(deadline));

		if (ready > 0)
			return true;
		if (ready < 0 && errno != EINTR)
			return false;
		if (ready == 0 && now_ms() >= deadline) {
			errno = ETIMEDOUT;
			return false;
		}
	}
}

static bool may_retry(int fd, short events)
{
	return errno == EINTR || (errno == EAGAIN && wait_fd(fd, events, NO_DEADLINE));
}

bool write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write(fd, (const char *)data + done, MIN(len - done, GIB));

		if (written >= 0)
			done += (size_t)written;
		else if (!may_retry(fd, POLLOUT))
			return false;
	}
	return true;
}

bool pwrite_all(int fd, const void *data, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = pwrite(fd, (const char *)data + done, MIN(len - done, GIB),
					 offset + (off_t)done);

		if (written >= 0)
			done += (size_t)written;
		else if (!may_retry(fd, POLLOUT))
			return false;
	}
	return true;
}

ssize_t read_full(int fd, void *data, size_t len)
{
	size_t done = 0;

	while (done < len) {
		ssize_t got = read(fd, (char *)data + done, MIN(len - done, GIB));

		if (got == 0)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (!may_retry(fd, POLLIN))
			return -1;
	}
	return (ssize_t)done;
}

void set_nonblocking(int fd)
{
	fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

static bool read_fd(int fd, const char *path, size_t max_bytes, struct buf *out, struct err *err)
{
	size_t start = out->len;

	if (fd < 0) {
		err_sys(err, errno, "cannot read %s", path);
		if (err->sys_errno == ENOENT || err->sys_errno == ENOTDIR)
			err->kind = ERR_NOT_FOUND;
		return false;
	}
	/* The size is not asked for: pipes and the files of /proc have none. */
	for (;;) {
		ssize_t got = read_full(fd, buf_reserve(out, READ_CHUNK), READ_CHUNK);

		buf_commit(out, got < 0 ? 0 : (size_t)got);
		if (got < 0 || out->len - start > max_bytes) {
			buf_truncate(out, start);
			return got < 0 ? err_sys(err, errno, "cannot read %s", path)
				       : err_set(err, ERR_INVALID,
						 "cannot read %s: it is larger than %s", path,
						 format_size(max_bytes).text);
		}
		if ((size_t)got < READ_CHUNK)
			return true;
	}
}

bool read_file(const char *path, size_t max_bytes, struct buf *out, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return read_fd(fd, path, max_bytes, out, err);
}

static uint32_t code_unit(const uint8_t *bytes, bool big_endian)
{
	return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

static bool decode_utf16(struct buf *text, bool big_endian)
{
	AUTO(buf_release) struct buf utf16 = *text;
	const uint8_t *bytes = (const uint8_t *)utf16.data;

	*text = (struct buf){ 0 };
	for (size_t at = 0; at + 2 <= utf16.len; at += 2) {
		uint32_t unit = code_unit(bytes + at, big_endian);

		if (unit >= 0xd800 && unit < 0xe000) {
			at += 2;

			uint32_t low = at + 2 <= utf16.len ? code_unit(bytes + at, big_endian) : 0;

			if (unit >= 0xdc00 || low < 0xdc00 || low >= 0xe000)
				return false;
			unit = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
		}
		utf8_add_code_point(text, unit);
	}
	return utf16.len % 2 == 0;
}

bool read_text_file(const char *path, size_t max_bytes, struct buf *out, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return read_text_fd(fd, path, max_bytes, out, err);
}

bool read_text_fd(int fd, const char *path, size_t max_bytes, struct buf *out, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	if (!read_fd(fd, path, max_bytes, &text, err))
		return false;

	bool big_endian = skip_prefix(buf_str(&text), "\xfe\xff");

	if ((big_endian || skip_prefix(buf_str(&text), "\xff\xfe")) &&
	    !decode_utf16(&text, big_endian)) {
		err_set(err, ERR_INVALID, "cannot read %s: it is not valid UTF-16", path);
		return err_hint(err, "save it as UTF-8");
	}
	if (skip_prefix(buf_str(&text), "\xef\xbb\xbf"))
		buf_consume(&text, 3);

	char *to = buf_reserve(out, text.len);
	size_t len = 0;

	for (size_t i = 0; i < text.len; i++)
		if (text.data[i] != '\r' || text.data[i + 1] != '\n')
			to[len++] = text.data[i];
	buf_commit(out, len);
	return true;
}

/* Unlike mkstemp, this lets the umask apply. */
static int create_temporary(const char *dir, mode_t mode, char **path)
{
	static atomic_uint counter;

	for (;;) {
		free(*path);
		*path = xasprintf("%s/" TEMPORARY_PREFIX "%ld-%u", dir, (long)getpid(), counter++);

		int fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

		if (fd >= 0 || errno != EEXIST)
			return fd;
	}
}

void remove_temporaries(const char *dir)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	list_dir_paths(dir, TEMPORARY_PREFIX, &paths, &(struct err){ 0 });
	for (size_t i = 0; i < paths.count; i++)
		unlink(paths.items[i]);
}

bool write_file_atomic(const char *path, const void *data, size_t len, mode_t mode, struct err *err)
{
	AUTO(free) char *dir = path_parent(path);
	AUTO(free) char *temporary = NULL;
	AUTO(close) int fd = create_temporary(dir, mode, &temporary);

	if (fd < 0)
		return err_sys(err, errno, "cannot write %s", path);
	if (!write_all(fd, data, len) || !os_sync(fd) || close(take_fd(&fd)) < 0 ||
	    rename(temporary, path) < 0) {
		err_sys(err, errno, "cannot write %s", path);
		unlink(temporary);
		return false;
	}
	return sync_path(dir, err);
}

static bool still_named(int fd, const char *path)
{
	struct stat opened, named;

	return fstat(fd, &opened) == 0 && stat(path, &named) == 0 &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

static int open_to_lock(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	int first_errno = errno;

	/* Only NFS needs a lock's file to be writable. */
	if (fd < 0 && (errno == EISDIR || errno == EROFS || errno == EACCES)) {
		fd = open(path, O_RDONLY | O_CLOEXEC);
		errno = first_errno;
	}
	return fd;
}

int lock_file(const char *path, int operation, struct err *err)
{
	for (;;) {
		AUTO(close) int fd = open_to_lock(path);

		if (fd >= 0 && flock(fd, operation) == 0) {
			/* A lock on a file that its last holder unlinked excludes nobody. */
			if (still_named(fd, path))
				return take_fd(&fd);
		} else if (errno == EWOULDBLOCK) {
			err_set(err, ERR_CONFLICT, "cannot lock %s: it is in use", path);
			return -1;
		} else if (errno != EINTR) {
			err_sys(err, errno, "cannot lock %s", path);
			return -1;
		}
	}
}

int create_file(const char *path, struct err *err)
{
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		err_sys(err, errno, "cannot create %s", path);
	return fd;
}

bool write_new_file(const char *path, const struct buf *content, struct err *err)
{
	AUTO(close) int fd = create_file(path, err);

	return fd >= 0 &&
	       ((write_all(fd, content->data, content->len) && close(take_fd(&fd)) == 0) ||
		err_sys(err, errno, "cannot write %s", path));
}
