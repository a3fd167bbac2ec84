#include "vm/mounts/version.h"

#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>

#define PIECE_SIZE (64 * KIB)

struct version version_of(uint32_t mode, const char *data, size_t len)
{
	struct version version = { mode };

	if (has_content(mode))
		crypto_generichash(version.digest, sizeof(version.digest), (const uint8_t *)data,
				   len, NULL, 0);
	return version;
}

bool version_read_file(int fd, const struct host_stat *st, struct version *version,
		       version_piece_fn *piece, void *context)
{
	AUTO(free) char *room = xmalloc(PIECE_SIZE);
	crypto_generichash_state hash;
	ssize_t len = 1;

	crypto_generichash_init(&hash, NULL, 0, sizeof(version->digest));
	for (uint64_t at = 0; at < st->size && len; at += (uint64_t)len) {
		len = pread(fd, room, MIN(PIECE_SIZE, st->size - at), (off_t)at);
		if (len < 0 || (piece && !piece(room, (size_t)len, context)))
			return false;
		crypto_generichash_update(&hash, (const uint8_t *)room, (size_t)len);
	}
	version->mode = st->mode;
	crypto_generichash_final(&hash, version->digest, sizeof(version->digest));
	return true;
}

bool version_read(int dir, const char *name, struct version *version, version_piece_fn *piece,
		  void *context)
{
	struct host_stat st;

	*version = (struct version){ 0 };
	if (!host_stat(dir, name, &st))
		return errno == ENOENT;
	version->mode = st.mode;
	if (S_ISLNK(st.mode)) {
		char target[PATH_MAX];
		ssize_t len = readlinkat(dir, name, target, sizeof(target));

		if (len < 0)
			return false;
		*version = version_of(st.mode, target, (size_t)len);
		return !piece || piece(target, (size_t)len, context);
	}
	if (!S_ISREG(st.mode))
		return true;

	const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	AUTO(close) int fd = openat(dir, name, flags);

	return fd >= 0 && version_read_file(fd, &st, version, piece, context);
}

bool version_equals(const struct version *a, const struct version *b)
{
	return !((a->mode ^ b->mode) & (S_ISREG(a->mode) ? S_IFMT | ACCESSPERMS : S_IFMT)) &&
	       memcmp(a->digest, b->digest, sizeof(a->digest)) == 0;
}
