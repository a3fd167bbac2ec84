#include "vm/guest/file_call.h"

#include <string.h>

#include "util/json.h"

const char *guest_errno_name(int number)
{
	static const char *const names[] = {
		[1] = "EPERM",    [2] = "ENOENT",        [3] = "ESRCH",      [4] = "EINTR",
		[6] = "ENXIO",    [7] = "E2BIG",         [8] = "ENOEXEC",    [9] = "EBADF",
		[11] = "EAGAIN",  [12] = "ENOMEM",       [13] = "EACCES",    [16] = "EBUSY",
		[17] = "EEXIST",  [18] = "EXDEV",        [19] = "ENODEV",    [20] = "ENOTDIR",
		[21] = "EISDIR",  [22] = "EINVAL",       [23] = "ENFILE",    [24] = "EMFILE",
		[26] = "ETXTBSY", [27] = "EFBIG",        [28] = "ENOSPC",    [30] = "EROFS",
		[31] = "EMLINK",  [36] = "ENAMETOOLONG", [38] = "ENOSYS",    [39] = "ENOTEMPTY",
		[40] = "ELOOP",   [95] = "ENOTSUP",      [107] = "ENOTCONN", [116] = "ESTALE",
		[122] = "EDQUOT",
	};

	return (size_t)number < ARRAY_SIZE(names) && names[number] ? names[number] : "EIO";
}

static enum err_kind kind_for_errno(int number)
{
	if (number == GUEST_ENOENT)
		return ERR_NOT_FOUND;
	if (number == GUEST_EINVAL || number == GUEST_EACCES || number == GUEST_EPERM)
		return ERR_INVALID;
	return number == GUEST_EEXIST ? ERR_CONFLICT : ERR_FAILED;
}

bool err_guest(struct err *err, int number, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *message = xvasprintf(format, args);
	va_end(args);
	err_set(err, kind_for_errno(number), "%s", message);
	err->sys_errno = number;
	return false;
}

void file_call_encode(struct buf *out, const struct file_call *call)
{
	size_t start = record_begin(out, (uint8_t)call->op);

	record_add_string(out, FILE_TAG_PATH, call->path);
	record_add_number(out, FILE_TAG_FLAGS, call->flags);
	record_add_string(out, FILE_TAG_DESTINATION, call->destination);
	if (call->len)
		record_add(out, FILE_TAG_DATA, call->data, call->len);
	if (call->op == FILE_WALK) {
		record_add_number(out, FILE_TAG_MAX_DEPTH, call->max_depth);
		record_add_number(out, FILE_TAG_MAX_DIRECTORIES, call->max_directories);
		record_add_number(out, FILE_TAG_MAX_ENTRIES, call->max_entries);
	}
	record_end(out, start);
}

char *file_call_context(const struct file_call *call)
{
	static const char *const verbs[] = {
		[FILE_READ] = "read",     [FILE_WRITE] = "write",
		[FILE_STAT] = "examine",  [FILE_RESOLVE] = "resolve",
		[FILE_LIST] = "list",     [FILE_MAKE_DIRECTORY] = "create",
		[FILE_REMOVE] = "remove", [FILE_COPY] = "copy",
		[FILE_WALK] = "walk",
	};

	return xasprintf("cannot %s %.512s", verbs[call->op], call->path);
}

static bool add_entry(struct file_reply *reply, const struct field *field)
{
	if (field->size < 2 || memchr(field->data, '\0', field->size))
		return false;
	buf_add_byte(&reply->kinds, (unsigned char)field->data[0]);
	strlist_add_owned(&reply->entries, xstrndup(field->data + 1, field->size - 1));
	return reply->entries.count <= FILE_MAX_ENTRIES;
}

static bool add_problem(struct file_reply *reply, const struct field *field)
{
	size_t len = strnlen(field->data, field->size);

	if (len == field->size)
		return false;
	strlist_add_owned(&reply->problems, xstrndup(field->data, len));
	strlist_add_owned(&reply->problems, xstrndup(field->data + len + 1, field->size - len - 1));
	return reply->problems.count / 2 <= FILE_MAX_ENTRIES;
}

static bool read_fields(struct file_reply *reply, const struct record *record)
{
	struct field field;

	for (size_t cursor = 0; record_next(record, &cursor, &field);) {
		if (field.tag == FILE_TAG_DATA)
			buf_add(&reply->data, field.data, field.size);
		if ((field.tag == FILE_TAG_ENTRY && !add_entry(reply, &field)) ||
		    (field.tag == FILE_TAG_PROBLEM && !add_problem(reply, &field)))
			return false;
	}
	return reply->data.len <= FILE_MAX_BYTES;
}

bool file_reply_decode(struct file_reply *reply, const struct record *record, struct err *err)
{
	uint64_t error = record_number(record, FILE_TAG_ERRNO);
	int64_t modified_ms = (int64_t)record_number(record, FILE_TAG_MODIFIED_MS);

	if (record->type != FILE_REPLY || !read_fields(reply, record))
		return err_set(err, ERR_FAILED, "the guest's agent broke the protocol");
	if (error) {
		AUTO(free) char *message = record_string(record, FILE_TAG_MESSAGE);

		return err_guest(err, (int)MIN(error, 4095), "%.200s",
				 message ? message : "failed");
	}
	reply->kind = (enum file_kind)(uint8_t)record_number(record, FILE_TAG_KIND);
	reply->size = (int64_t)MIN(record_number(record, FILE_TAG_SIZE), (uint64_t)JSON_MAX_INT);
	reply->modified_ms = MAX(-JSON_MAX_INT, MIN(modified_ms, JSON_MAX_INT));
	reply->truncated = record_number(record, FILE_TAG_TRUNCATED);
	return true;
}

void file_reply_release(struct file_reply *reply)
{
	buf_release(&reply->data);
	buf_release(&reply->kinds);
	strlist_release(&reply->entries);
	strlist_release(&reply->problems);
}
