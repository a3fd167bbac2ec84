#include "agent/tasks/envd/records.h"

#include <ctype.h>
#include <string.h>

#include "agent/tasks/files/call.h"
#include "util/bytes.h"

static bool read_exactly(int fd, struct buf *into, size_t len)
{
	for (ssize_t count; len; len -= (size_t)count) {
		if ((count = read(fd, buf_reserve(into, len), len)) <= 0)
			return false;
		buf_commit(into, (size_t)count);
	}
	return true;
}

bool envd_receive(int fd, struct buf *storage, struct record *record)
{
	buf_truncate(storage, 0);
	return read_exactly(fd, storage, RECORD_HEADER_SIZE) &&
	       load_be32(storage->data) <= ENVD_MAX_RECORD &&
	       read_exactly(fd, storage, load_be32(storage->data)) &&
	       record_parse(storage->data, storage->len, ENVD_MAX_RECORD, record) == PARSE_OK;
}

void envd_send(struct buf *records)
{
	if (!write_fully(STDOUT_FILENO, records->data, records->len))
		exit(1);
	buf_truncate(records, 0);
}

void envd_add_failure(struct buf *out, enum envd_failure failure, const char *message)
{
	size_t start = record_begin(out, ENVD_FAILED);

	record_add_number(out, ENVD_TAG_FAILURE, failure);
	record_add_string(out, ENVD_TAG_MESSAGE, message);
	record_end(out, start);
}

void envd_fail(enum envd_failure failure, const char *format, ...)
{
	struct buf out = { 0 };
	va_list args;

	va_start(args, format);
	envd_add_failure(&out, failure, xvasprintf(format, args));
	va_end(args);
	envd_send(&out);
	exit(1);
}

static enum envd_failure failure_for(int error)
{
	switch (error) {
	case ENOENT:
		return ENVD_MISSING;
	case ENOSPC:
	case EDQUOT:
		return ENVD_NO_SPACE;
	case EEXIST:
	case EINVAL:
	case EISDIR:
	case ELOOP:
	case ENAMETOOLONG:
	case ENOTDIR:
	case ENOTEMPTY:
	case EROFS:
		return ENVD_INVALID;
	default:
		return ENVD_BROKEN;
	}
}

/* In lower case, since callers look for such words as "is a directory". */
void envd_fail_to(const char *verb, const char *path)
{
	int error = errno;
	const char *reason = strerror(error);

	envd_fail(failure_for(error), "cannot %s '%.800s': %c%s", verb, path,
		  error == EIO ? *reason : tolower(*reason), reason + 1);
}
