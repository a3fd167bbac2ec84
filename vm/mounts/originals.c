/* Each copy is appended as its digest, its size (4 bytes, big-endian) and its content. */
#include "vm/mounts/originals.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "util/bytes.h"
#include "util/files.h"
#include "vm/mounts/fingerprint.h"
#include "vm/mounts/version.h"

#define NEWER "originals"
#define OLDER "originals.old"

struct header {
	unsigned char digest[sizeof((struct cow_base){ 0 }.digest)];
	unsigned char size[4];
};

/* Where a copy was last put in NEWER, by the start of its digest. Only the file can confirm it. */
static _Atomic uint32_t places[1 << 16];

static _Atomic uint32_t *place_of(const struct cow_base *base)
{
	return &places[load_be32(base->digest) % ARRAY_SIZE(places)];
}

static bool is_stored(const char *home, const struct cow_base *base)
{
	AUTO(free) char *newer = path_join(home, NEWER);
	AUTO(close) int fd = open(newer, O_RDONLY | O_CLOEXEC);
	struct header header;

	/* The place is stored plus one, so that 0 is none. */
	return pread(fd, &header, sizeof(header), (off_t)*place_of(base) - 1) == sizeof(header) &&
	       memcmp(header.digest, base->digest, sizeof(header.digest)) == 0;
}

void originals_add(const char *home, const char *data, size_t len)
{
	if (!home || !len || len > ORIGINAL_MAX_BYTES || memchr(data, '\0', len))
		return;

	AUTO(free) char *newer = path_join(home, NEWER);
	AUTO(free) char *older = path_join(home, OLDER);
	AUTO(close) int fd = open(newer, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	AUTO(buf_release) struct buf copy = { 0 };
	const struct cow_base base = fingerprint_of_data(S_IFREG, data, len);
	struct header header;

	if (is_stored(home, &base))
		return;
	memcpy(header.digest, base.digest, sizeof(header.digest));
	store_be32(header.size, (uint32_t)len);
	buf_add(&copy, &header, sizeof(header));
	buf_add(&copy, data, len);
	if (fd < 0 || !write_all(fd, copy.data, copy.len))
		return;

	size_t end = (size_t)lseek(fd, 0, SEEK_CUR);

	*place_of(&base) = (uint32_t)(end - copy.len + 1);
	if (end >= ORIGINALS_KEPT_BYTES)
		rename(newer, older);
}

static bool take_piece(const char *data, size_t len, void *context)
{
	struct buf *content = context;

	buf_add(content, data, len);
	return content->len <= ORIGINAL_MAX_BYTES;
}

void originals_add_file(const char *home, int dir, const char *name, const struct cow_base *base)
{
	AUTO(buf_release) struct buf content = { 0 };
	struct version version;

	if (home && !is_stored(home, base) &&
	    version_read(dir, name, &version, take_piece, &content))
		originals_add(home, content.data, content.len);
}

void originals_load(const char *home, struct buf *all)
{
	for (const char *const *name = STRINGS(NEWER, OLDER); home && *name; name++) {
		AUTO(free) char *path = path_join(home, *name);

		read_file(path, 2 * ORIGINALS_KEPT_BYTES, all, &(struct err){ 0 });
	}
}

/* A search, unlike a walk, gets past a copy that was cut short. */
void originals_find(const struct buf *all, const struct cow_base *base, struct buf *content)
{
	const char *found = memmem(buf_str(all), all->len, base->digest, sizeof(base->digest));
	size_t left = found ? all->len - (size_t)(found - buf_str(all)) : 0;

	if (left < sizeof(struct header))
		return;

	size_t size = load_be32(found + sizeof(base->digest));

	if (size <= MIN(ORIGINAL_MAX_BYTES, left - sizeof(struct header)))
		buf_add(content, found + sizeof(struct header), size);
}
