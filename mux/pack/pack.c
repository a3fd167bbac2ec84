#include "mux/pack/pack.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "mux/pack/patterns.h"
#include "mux/tree.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

#define CHUNK (128 * KIB)

struct walk {
	struct packer *packer;
	const char *wanted; /* a pattern that selects from the top, or "" for all */
	struct buf real, packed; /* the entry's path in the root, and in the stream */
	size_t top_len; /* of packed */
	unsigned depth;
	char *chunk;
};

/* A directory that is sent only once something in it is. */
struct waiting {
	struct waiting *above;
	struct pack_member *member;
};

static bool put(struct packer *packer, const void *data, size_t len)
{
	if (len && packer->witness)
		packer->witness(data, len, packer->context);
	return !len || packer->write(data, len, packer->context);
}

static bool put_member(struct packer *packer, const struct pack_member *member)
{
	struct unpack_record record = member->record;

	record.path_len = (uint32_t)strlen(member->path);
	record.link_len = (uint32_t)member->link.len;
	record.xattrs_len = (uint32_t)member->xattrs.len;

	struct unpack_record timeless = record;

	timeless.mtime = timeless.mtime_ns = 0;
	if (packer->witness)
		packer->witness(&timeless, sizeof(timeless), packer->context);
	return packer->write(&record, sizeof(record), packer->context) &&
	       put(packer, member->path, record.path_len) &&
	       put(packer, member->link.data, record.link_len) &&
	       put(packer, member->xattrs.data, record.xattrs_len);
}

static bool put_extent(struct packer *packer, uint64_t offset, const void *data, size_t len)
{
	const struct unpack_extent extent = { offset, len };

	return put(packer, &extent, sizeof(extent)) && put(packer, data, len);
}

static bool put_waiting(struct packer *packer, struct waiting *waiting)
{
	const struct pack_member *member = waiting ? take_ptr(&waiting->member) : NULL;

	return !member || (put_waiting(packer, waiting->above) && put_member(packer, member));
}

static bool fail(struct walk *walk)
{
	buf_printf(walk->packer->failure, "cannot read '.%.300s': %s", buf_str(&walk->real),
		   strerror(errno));
	return false;
}

static bool put_content(struct walk *walk, int fd, uint64_t size)
{
	for (uint64_t at = 0; at < size;) {
		ssize_t len = read(fd, walk->chunk, (size_t)MIN(CHUNK, size - at));

		if (len < 0)
			return fail(walk);
		if (!len)
			break;

		bool is_hole =
			!*walk->chunk && !memcmp(walk->chunk, walk->chunk + 1, (size_t)len - 1);

		if (!is_hole && !put_extent(walk->packer, at, walk->chunk, (size_t)len))
			return false;
		at += (uint64_t)len;
	}
	return put_extent(walk->packer, 0, NULL, 0);
}

static bool put_entry(struct walk *walk, int dir, const char *name, struct waiting *above);

static bool put_entries(struct walk *walk, int dir, struct waiting *waiting)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	size_t real_len = walk->real.len, packed_len = walk->packed.len;

	errno = ENAMETOOLONG;
	if (++walk->depth > TREE_DEPTH_MAX || !source_list(dir, &names))
		return fail(walk);
	for (size_t i = 0; i < names.count; i++) {
		buf_printf(&walk->real, "/%s", names.items[i]);
		buf_printf(&walk->packed, "/%s", names.items[i]);
		if (!put_entry(walk, dir, names.items[i], waiting))
			return false;
		buf_truncate(&walk->real, real_len);
		buf_truncate(&walk->packed, packed_len);
	}
	walk->depth--;
	return true;
}

static enum verdict judge(const struct walk *walk)
{
	const char *below = walk->packed.data + walk->top_len;
	enum verdict kept = patterns_judge(&walk->packer->root->ignored, buf_str(&walk->real));
	enum verdict included = patterns_judge(walk->packer->excluded, below);
	enum verdict selected = pattern_selects(walk->wanted, below);

	return MIN(MIN(kept, included), selected);
}

static struct unpack_record describe(const struct stat *st)
{
	return (struct unpack_record){
		.size = S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0,
		.mtime = st->st_mtim.tv_sec,
		.mtime_ns = (uint32_t)st->st_mtim.tv_nsec,
		.type = S_ISREG(st->st_mode)   ? UNPACK_FILE
			: S_ISDIR(st->st_mode) ? UNPACK_DIRECTORY
			: S_ISLNK(st->st_mode) ? UNPACK_SYMLINK
					       : UNPACK_END,
		.permissions = st->st_mode & 07777,
	};
}

static void member_release(struct pack_member *member)
{
	buf_release(&member->link);
	buf_release(&member->xattrs);
}
#define auto_member_release member_release

static bool read_link(struct walk *walk, int dir, const char *name, struct pack_member *member)
{
	ssize_t len = readlinkat(dir, name, walk->chunk, PATH_MAX);

	if (len < 0)
		return fail(walk);
	buf_add(&member->link, walk->chunk, (size_t)len);
	return true;
}

static bool put_entry(struct walk *walk, int dir, const char *name, struct waiting *above)
{
	struct packer *packer = walk->packer;
	enum verdict verdict = judge(walk);
	struct stat st;

	if (verdict == VERDICT_OUT)
		return true;
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return fail(walk);
	if (verdict == VERDICT_ONLY_BELOW && !S_ISDIR(st.st_mode))
		return true;

	AUTO(free) char *path = xstrdup(walk->packed.data);
	AUTO(member_release) struct pack_member member = { describe(&st), path };
	struct waiting waiting = { above, &member };

	if (S_ISLNK(st.st_mode) && !read_link(walk, dir, name, &member))
		return false;
	if (packer->refine)
		packer->refine(&member, buf_str(&walk->real), &st);
	if (member.record.type == UNPACK_END)
		return true;
	if ((verdict == VERDICT_IN || !walk->depth) && !put_waiting(packer, &waiting))
		return false;
	if (member.record.type != UNPACK_FILE && member.record.type != UNPACK_DIRECTORY)
		return true;

	AUTO(close) int fd =
		openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return fail(walk);
	return S_ISDIR(st.st_mode) ? put_entries(walk, fd, &waiting)
				   : put_content(walk, fd, member.record.size);
}

static void walk_release(struct walk *walk)
{
	buf_release(&walk->real);
	buf_release(&walk->packed);
	free(walk->chunk);
}
#define auto_walk_release walk_release

static bool put_item(struct packer *packer, const char *path, const char *wanted)
{
	AUTO(walk_release) struct walk walk = { packer, wanted, .chunk = xmalloc(CHUNK) };
	AUTO(free) char *real = source_resolve(packer->root, path);
	const char *name;
	struct stat st;

	buf_add_str(&walk.real, real ? real : path);
	errno = ENOENT;

	AUTO(close) int dir = real ? source_open_parent(packer->root, real, &name) : -1;

	if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return fail(&walk);
	buf_printf(&walk.packed, "/%u/%s", packer->count++,
		   S_ISDIR(st.st_mode) ? PACKED_TREE : PACKED_FILE);
	walk.top_len = walk.packed.len;
	if (!S_ISDIR(st.st_mode))
		buf_add_str(&walk.packed, strrchr(path, '/'));
	return put_entry(&walk, dir, name, NULL);
}

bool pack_path(struct packer *packer, const char *path)
{
	return put_item(packer, path, "");
}

bool pack_with_parents(struct packer *packer, const char *source)
{
	const char *pivot = strstr(source, "/./");
	AUTO(free) char *top = xstrndup(source, pivot ? (size_t)(pivot - source) : 0);
	AUTO(strlist_release) struct strlist tops = { 0 };

	/* Only to fail for a source that has no wildcard and is missing. */
	if (!strpbrk(source, "*?[") && !source_find(packer->root, source, &tops, packer->failure))
		return false;
	strlist_release(&tops);
	if (!source_find(packer->root, top, &tops, packer->failure))
		return false;
	for (size_t i = 0; i < tops.count; i++)
		if (!put_item(packer, tops.items[i], pivot ? pivot + strlen("/.") : source))
			return false;
	return true;
}

bool pack_bytes(struct packer *packer, const char *name, struct unpack_record record,
		const void *data, size_t len)
{
	AUTO(free) char *path = xasprintf("/%u/" PACKED_FILE "/%s", packer->count++, name);

	record.type = UNPACK_FILE;
	record.size = len;
	record.mtime = time(NULL);
	return put_member(packer, &(struct pack_member){ record, path }) &&
	       (!len || put_extent(packer, 0, data, len)) && put_extent(packer, 0, NULL, 0);
}

bool pack_end(struct packer *packer)
{
	return put_member(packer, &(struct pack_member){ { .type = UNPACK_END }, "" });
}
