#include "agent/tasks/files/task.h"

#include <fcntl.h>
#include <string.h>

#include "agent/tasks/files/call.h"

#define READ_SIZE (64 * KIB)

static bool stat_call(struct call *call)
{
	int last = call->flags & FILE_NO_SYMLINKS ? O_NOFOLLOW : 0;
	AUTO(close) int file = open_path(call, call->path, O_PATH | last, 0);
	struct stat info;

	if (file < 0 || fstat(file, &info) < 0)
		return false;
	record_add_number(call->reply, FILE_TAG_KIND, kind_of(info.st_mode));
	record_add_number(call->reply, FILE_TAG_SIZE, (uint64_t)info.st_size);
	record_add_number(call->reply, FILE_TAG_MODIFIED_MS,
			  (uint64_t)info.st_mtim.tv_sec * 1000 +
				  (uint64_t)info.st_mtim.tv_nsec / 1000000);
	return true;
}

static bool resolve_call(struct call *call)
{
	AUTO(free) char *resolved = realpath(call->path, NULL);

	record_add_string(call->reply, FILE_TAG_DATA, resolved);
	return resolved != NULL;
}

static bool carry_out(struct call *call)
{
	static call_fn *const handlers[] = {
		[FILE_READ] = read_call,     [FILE_WRITE] = write_call,
		[FILE_STAT] = stat_call,     [FILE_RESOLVE] = resolve_call,
		[FILE_LIST] = list_call,     [FILE_MAKE_DIRECTORY] = make_directory_call,
		[FILE_REMOVE] = remove_call, [FILE_COPY] = copy_call,
		[FILE_WALK] = walk_call,
	};
	uint8_t op = call->request->type;

	if (op >= ARRAY_SIZE(handlers) || !handlers[op])
		return refuse(call, ENOSYS, "this guest's agent is too old for that call");
	if (!call->path || call->path[0] != '/')
		return refuse(call, EINVAL, "the path is not absolute");
	return handlers[op](call);
}

static bool answer(const struct record *request)
{
	AUTO(buf_release) struct buf reply = { 0 };
	AUTO(free) char *path = record_string(request, FILE_TAG_PATH);
	struct call call = { request, path, record_number(request, FILE_TAG_FLAGS), &reply };
	size_t start = record_begin(&reply, FILE_REPLY);

	if (!carry_out(&call)) {
		int error = errno;

		buf_truncate(&reply, RECORD_HEADER_SIZE);
		record_add_number(&reply, FILE_TAG_ERRNO, (uint64_t)error);
		record_add_string(&reply, FILE_TAG_MESSAGE, call.why ? call.why : strerror(error));
	}
	record_end(&reply, start);
	return write_fully(STDOUT_FILENO, reply.data, reply.len);
}

int files_task(int argc, char **argv)
{
	AUTO(buf_release) struct buf input = { 0 };
	struct record request;

	(void)argc;
	(void)argv;
	umask(022);
	for (;;) {
		enum parse parsed = record_parse(input.data, input.len, FILE_MAX_RECORD, &request);

		if (parsed == PARSE_BAD || (parsed == PARSE_OK && !answer(&request)))
			return 1;
		if (parsed == PARSE_OK) {
			buf_consume(&input, RECORD_HEADER_SIZE + request.size);
			continue;
		}

		ssize_t count = read(STDIN_FILENO, buf_reserve(&input, READ_SIZE), READ_SIZE);

		if (count <= 0)
			return count < 0 || input.len;
		buf_commit(&input, (size_t)count);
	}
}
