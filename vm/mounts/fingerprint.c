#include "vm/mounts/fingerprint.h"

#include <string.h>

#include "vm/mounts/nodes.h"
#include "vm/mounts/version.h"

static struct cow_base shorten(enum cow_base_kind kind, uint32_t mode, struct version version)
{
	struct cow_base base = { kind, S_ISLNK(mode) ? S_IFLNK : mode & (S_IFMT | ACCESSPERMS) };

	memcpy(base.digest, version.digest, sizeof(base.digest));
	return base;
}

struct cow_base fingerprint_of_data(uint32_t mode, const char *data, size_t len)
{
	return shorten(BASE_CONTENT, mode, version_of(mode, data, len));
}

struct cow_base fingerprint_of_inode(const struct host_stat *st)
{
	const uint64_t facts[] = { st->ino, st->size, timespec_ns(st->mtime),
				   timespec_ns(st->ctime) };

	return shorten(BASE_INODE, st->mode,
		       version_of(S_IFREG, (const char *)facts, sizeof(facts)));
}

struct cow_base fingerprint_of_file(int fd, const struct host_stat *st)
{
	struct version version;

	if (st->size > FINGERPRINT_CONTENT_MAX || !version_read_file(fd, st, &version, NULL, NULL))
		return fingerprint_of_inode(st);
	return shorten(BASE_CONTENT, version.mode, version);
}

static struct cow_base of_content_at(int dir, const char *name, const struct host_stat *st)
{
	struct version version;

	if (!version_read(dir, name, &version, NULL, NULL) || !has_content(version.mode))
		return fingerprint_of_inode(st);
	return shorten(BASE_CONTENT, version.mode, version);
}

struct cow_base fingerprint_at(int dir, const char *name, const struct host_stat *st)
{
	if (!st->mode || S_ISDIR(st->mode))
		return (struct cow_base){ st->mode ? BASE_DIRECTORY : BASE_ABSENT };
	return st->size > FINGERPRINT_CONTENT_MAX ? fingerprint_of_inode(st)
						  : of_content_at(dir, name, st);
}

bool fingerprint_is_at(const struct cow_base *version, int dir, const char *name,
		       const struct host_stat *st)
{
	if (version->kind < BASE_CONTENT || !st->mode || S_ISDIR(st->mode))
		return version->kind == (st->mode ? BASE_DIRECTORY : BASE_ABSENT) &&
		       (!st->mode || S_ISDIR(st->mode));

	struct cow_base now = version->kind == BASE_INODE ? fingerprint_of_inode(st)
							  : of_content_at(dir, name, st);

	return now.mode == version->mode &&
	       memcmp(now.digest, version->digest, sizeof(now.digest)) == 0;
}
