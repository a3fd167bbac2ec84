#include "vm/review/version.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "util/files.h"
#include "vm/mounts/host.h"

#define PIECE_SIZE (64 * KIB)

struct version version_of(uint32_t mode, const char *data, size_t len)
{
	struct version version = { mode };

	if (has_content(mode))
		crypto_generichash(version.digest, sizeof(version.digest), (const uint8_t *)data,
				   len, NULL, 0);
	return version;
}

static bool read_regular(int fd, char *room, struct version *version, version_piece_fn *piece,
			 void *context)
{
	crypto_generichash_state hash;
	ssize_t len;

	crypto_generichash_init(&hash, NULL, 0, sizeof(version->digest));
	while ((len = read_full(fd, room, PIECE_SIZE)) > 0) {
		crypto_generichash_update(&hash, (const uint8_t *)room, (size_t)len);
		if (piece && !piece(room, (size_t)len, context))
			return false;
	}
	crypto_generichash_final(&hash, version->digest, sizeof(version->digest));
	return len == 0;
}

bool version_read(int dir, const char *name, struct version *version, version_piece_fn *piece,
		  void *context)
{
	AUTO(free) char *room = xmalloc(PIECE_SIZE);
	struct host_stat st;

	*version = (struct version){ 0 };
	if (!host_stat(dir, name, &st))
		return errno == ENOENT;
	version->mode = st.mode;
	if (S_ISLNK(st.mode)) {
		ssize_t len = readlinkat(dir, name, room, PIECE_SIZE);

		if (len < 0)
			return false;
		*version = version_of(st.mode, room, (size_t)len);
		return !piece || piece(room, (size_t)len, context);
	}
	if (!S_ISREG(st.mode))
		return true;

	AUTO(close) int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 && read_regular(fd, room, version, piece, context);
}

bool version_equals(const struct version *a, const struct version *b)
{
	return !((a->mode ^ b->mode) & (S_ISREG(a->mode) ? S_IFMT | ACCESSPERMS : S_IFMT)) &&
	       memcmp(a->digest, b->digest, sizeof(a->digest)) == 0;
}
