#include "vm/guest/host_path.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/host.h"
#include "vm/mounts/mounts.h"

#define LINKS_MAX 40

struct walk {
	struct mounts *mounts;
	struct buf done; /* has no link and no final slash */
	char *guests_link; /* the first on the way that the guest can set, or NULL */
	int links_left;
};

static void go_up(struct buf *done)
{
	if (done->len)
		buf_truncate(done, (size_t)(strrchr(done->data, '/') - done->data));
}

static bool follow(struct walk *walk, const char *path, bool is_last);

/* Whether the guest can set a link is judged by its path as text, which no race can change. */
static bool enter(struct walk *walk, const char *name, bool is_last)
{
	char target[PATH_MAX] = "";

	buf_printf(&walk->done, "/%s", name);
	if (readlink(walk->done.data, target, sizeof(target) - 1) < 0)
		return errno == EINVAL || (errno == ENOENT && is_last);
	if (!walk->guests_link && mounts_can_write(walk->mounts, walk->done.data))
		walk->guests_link = xstrdup(walk->done.data);
	go_up(&walk->done);
	errno = ELOOP;
	return walk->links_left-- && follow(walk, target, is_last);
}

static bool follow(struct walk *walk, const char *path, bool is_last)
{
	if (*path == '/')
		buf_truncate(&walk->done, 0);
	for (const char *at = path + strspn(path, "/"); *at;) {
		AUTO(free) char *name = xstrndup(at, strcspn(at, "/"));

		at += strlen(name);
		at += strspn(at, "/");
		if (streq(name, ".."))
			go_up(&walk->done);
		else if (!streq(name, ".") && !enter(walk, name, is_last && !*at))
			return false;
	}
	return true;
}

char *host_path_resolve(struct mounts *mounts, const char *path, struct err *err)
{
	struct walk walk = { mounts, .links_left = LINKS_MAX };
	bool found = follow(&walk, path, true) || err_sys(err, errno, "cannot reach %s", path);
	AUTO(free) char *link = walk.guests_link;
	AUTO(free) char *real = xstrdup(walk.done.len ? walk.done.data : "/");

	buf_release(&walk.done);
	if (!link || mounts_can_write(mounts, real))
		return found ? take_ptr(&real) : NULL;
	err_set(err, ERR_INVALID, "cannot copy through %s: the guest can set that symlink", link);
	err_hint(err, "look where it leads, and give that path if you mean it");
	return NULL;
}

int host_path_open_dir(const char *resolved)
{
	AUTO(free) char *copy = xstrdup(resolved);
	int dir = host_open_dir(AT_FDCWD, "/");
	char *rest = copy;

	for (const char *name; dir >= 0 && (name = strsep(&rest, "/"));) {
		AUTO(close) int parent = dir;

		dir = host_open_dir(parent, *name ? name : ".");
	}
	return dir;
}
