#include "vm/mounts/fingerprint.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>

#include "vm/mounts/nodes.h"

#define READ_SIZE (64 * KIB)

static struct cow_base of_kind(enum cow_base_kind kind, uint32_t mode)
{
	return (struct cow_base){ kind, S_ISLNK(mode) ? S_IFLNK : mode & (S_IFMT | ACCESSPERMS) };
}

struct cow_base fingerprint_of_data(uint32_t mode, const char *data, size_t len)
{
	struct cow_base version = of_kind(BASE_CONTENT, mode);

	crypto_generichash(version.digest, sizeof(version.digest), (const unsigned char *)data, len,
			   NULL, 0);
	return version;
}

struct cow_base fingerprint_of_inode(const struct host_stat *st)
{
	const uint64_t facts[] = { st->ino, st->size, timespec_ns(st->mtime),
				   timespec_ns(st->ctime) };
	struct cow_base version = fingerprint_of_data(st->mode, (const char *)facts, sizeof(facts));

	version.kind = BASE_INODE;
	return version;
}

/* It reads no further than st says, since the file may be growing. */
static struct cow_base of_content(int fd, const struct host_stat *st)
{
	struct cow_base version = of_kind(BASE_CONTENT, st->mode);
	AUTO(free) unsigned char *chunk = xmalloc(READ_SIZE);
	crypto_generichash_state state;
	ssize_t len = 1;

	crypto_generichash_init(&state, NULL, 0, sizeof(version.digest));
	for (uint64_t at = 0; at < st->size && len; at += (uint64_t)len) {
		len = pread(fd, chunk, MIN(READ_SIZE, st->size - at), (off_t)at);
		if (len < 0)
			return fingerprint_of_inode(st);
		crypto_generichash_update(&state, chunk, (size_t)len);
	}
	crypto_generichash_final(&state, version.digest, sizeof(version.digest));
	return version;
}

struct cow_base fingerprint_of_file(int fd, const struct host_stat *st)
{
	return st->size > FINGERPRINT_CONTENT_MAX ? fingerprint_of_inode(st) : of_content(fd, st);
}

static struct cow_base of_content_at(int dir, const char *name, const struct host_stat *st)
{
	if (S_ISLNK(st->mode)) {
		char target[PATH_MAX];
		ssize_t len = readlinkat(dir, name, target, sizeof(target));

		return len < 0 ? fingerprint_of_inode(st)
			       : fingerprint_of_data(S_IFLNK, target, (size_t)len);
	}

	const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	AUTO(close) int fd = S_ISREG(st->mode) ? openat(dir, name, flags) : -1;

	return fd < 0 ? fingerprint_of_inode(st) : of_content(fd, st);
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
