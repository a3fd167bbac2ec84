/* Copying a file or a tree. What was copied before a failure stays. */
#include <fcntl.h>

#include "agent/tasks/files/call.h"

#define ONTO_ITSELF "the destination is the source, or lies within it"
#define NOT_PLAIN "links and special files are not copied or overwritten"
#define TOO_LARGE "it holds more than 64 MiB"

struct copy {
	struct call *call;
	size_t entries;
	uint64_t bytes;
};

struct place {
	int directory;
	const char *name;
};

static int open_place(struct place place, int flags)
{
	return openat(place.directory, place.name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
		      0600);
}

static bool copy_file(struct copy *copy, struct place from, struct place to,
		      const struct stat *info)
{
	static char chunk[256 * KIB];

	if (copy->bytes + (uint64_t)info->st_size > FILE_MAX_COPY_BYTES)
		return refuse(copy->call, EFBIG, TOO_LARGE);

	AUTO(close) int source = open_place(from, O_RDONLY);
	AUTO(close) int target = source < 0 ? -1 : open_place(to, O_WRONLY | O_CREAT | O_TRUNC);

	if (target < 0)
		return false;
	for (ssize_t count; (count = read(source, chunk, sizeof(chunk)));) {
		if (count < 0 || !write_fully(target, chunk, (size_t)count))
			return false;
		if ((copy->bytes += (uint64_t)count) > FILE_MAX_COPY_BYTES)
			return refuse(copy->call, EFBIG, TOO_LARGE);
	}
	return fchmod(target, info->st_mode & 07777) == 0 && close(take_fd(&target)) == 0;
}

static bool copy_name(struct copy *copy, struct place from, struct place to, unsigned depth);

static bool copy_directory(struct copy *copy, struct place from, struct place to, mode_t mode,
			   unsigned depth)
{
	AUTO(strlist_release) struct strlist entries = { 0 };
	AUTO(close) int source = open_place(from, O_RDONLY | O_DIRECTORY);

	if (!(copy->call->flags & FILE_RECURSIVE))
		return refuse(copy->call, EISDIR, "it is a directory, and recursive is false");
	if (depth > FILE_MAX_DEPTH)
		return refuse(copy->call, ELOOP, "it is more than 64 directories deep");
	if (source < 0 || !read_entries(source, FILE_MAX_ENTRIES, &entries))
		return false;
	if ((copy->entries += entries.count) > FILE_MAX_ENTRIES)
		return refuse(copy->call, EFBIG, "it holds more than 10,000 entries");
	if (mkdirat(to.directory, to.name, 0700) < 0 && errno != EEXIST)
		return false;

	AUTO(close) int target = open_place(to, O_RDONLY | O_DIRECTORY);

	for (size_t i = 0; target >= 0 && i < entries.count; i++) {
		const char *name = entries.items[i] + 1;

		if (!copy_name(copy, (struct place){ source, name }, (struct place){ target, name },
			       depth + 1))
			return false;
	}
	return target >= 0 && fchmod(target, mode & 07777) == 0;
}

static bool is_plain(const struct stat *info)
{
	return S_ISREG(info->st_mode) || S_ISDIR(info->st_mode);
}

static bool copy_name(struct copy *copy, struct place from, struct place to, unsigned depth)
{
	struct stat source, target;
	bool exists = fstatat(to.directory, to.name, &target, AT_SYMLINK_NOFOLLOW) == 0;

	if (fstatat(from.directory, from.name, &source, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (exists && is_same_file(&source, &target))
		return refuse(copy->call, EINVAL, ONTO_ITSELF);
	if (!is_plain(&source) || (exists && !is_plain(&target)))
		return refuse(copy->call, ENOTSUP, NOT_PLAIN);
	return S_ISDIR(source.st_mode) ? copy_directory(copy, from, to, source.st_mode, depth)
				       : copy_file(copy, from, to, &source);
}

/* By identity, since symlinks and bind mounts give one directory many paths. */
static bool lies_within(int directory, const struct stat *tree)
{
	AUTO(close) int at = dup(directory);
	struct stat here, below = { 0 };

	while (fstat(at, &here) == 0 && !is_same_file(&here, &below)) {
		if (is_same_file(&here, tree))
			return true;

		AUTO(close) int child = at;

		at = openat(child, "..", O_PATH | O_CLOEXEC);
		below = here;
	}
	return false;
}

bool copy_call(struct call *call)
{
	AUTO(free) char *destination = record_string(call->request, FILE_TAG_DESTINATION);
	const char *from_name, *to_name;
	struct stat source;

	if (!destination || destination[0] != '/')
		return refuse(call, EINVAL, NULL);

	AUTO(close) int from = open_parent(call, call->path, &from_name);

	if (from < 0 || fstatat(from, from_name, &source, AT_SYMLINK_NOFOLLOW) < 0)
		return false;

	AUTO(close) int to = open_parent(call, destination, &to_name);

	if (to < 0)
		return refuse(call, errno, "the destination's directory cannot be reached");
	if (lies_within(to, &source))
		return refuse(call, EINVAL, ONTO_ITSELF);
	return copy_name(&(struct copy){ call }, (struct place){ from, from_name },
			 (struct place){ to, to_name }, 0);
}
