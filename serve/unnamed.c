#include "serve/unnamed.h"

#include <inttypes.h>
#include <sys/file.h>

#include "image/store.h"
#include "util/files.h"
#include "util/text.h"

static char *servers_dir(struct err *err)
{
	AUTO(store_close) struct store store = { 0 };

	if (!store_open(&store, &(struct store_options){ 0 }, err))
		return NULL;
	return path_join(store.state, "servers");
}

/* How the names of this directory's owners start. Kept short, for other programs' socket paths. */
static char *name_prefix(void)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);

	return cwd ? xasprintf("%.16s-", short_digest(cwd, strlen(cwd)).text) : NULL;
}

static struct owner *claim_next(const char *prefix, struct err *err)
{
	AUTO(free) char *root = servers_dir(err);

	if (!root || !make_dirs(root, err))
		return NULL;

	/* Or a directory could be swept between its making and its locking. */
	AUTO(free) char *guard_path = xasprintf("%s.lock", root);
	AUTO(close) int guard = lock_file(guard_path, LOCK_EX, err);
	AUTO(strlist_release) struct strlist names = { 0 };
	uint64_t last = 0;

	if (guard < 0 || !list_dir(root, &names, err))
		return NULL;
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *dir = path_join(root, names.items[i]);
		const char *number = skip_prefix(names.items[i], prefix);

		if (!owner_is_alive(dir))
			remove_tree(dir, &(struct err){ 0 });
		else if (number)
			parse_uint(number, 0, UINT32_MAX, &last);
	}

	AUTO(free) char *dir = xasprintf("%s/%s%06" PRIu64, root, prefix, last + 1);

	return owner_claim(dir, err);
}

struct owner *unnamed_claim(struct err *err)
{
	AUTO(free) char *prefix = name_prefix();

	if (!prefix) {
		err_sys(err, errno, "cannot find the current directory");
		return NULL;
	}
	return claim_next(prefix, err);
}

struct owner *unnamed_claim_private(struct err *err)
{
	AUTO(free) char *prefix = xasprintf("private-%ld-", (long)getpid());

	return claim_next(prefix, err);
}

bool unnamed_list(struct strlist *dirs, struct err *err)
{
	AUTO(free) char *root = servers_dir(err);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!root || !list_dir(root, &names, err))
		return false;

	AUTO(free) char *prefix = names.count ? name_prefix() : NULL;

	for (size_t i = 0; prefix && i < names.count; i++) {
		AUTO(free) char *dir = path_join(root, names.items[i]);

		if (skip_prefix(names.items[i], prefix) && owner_is_alive(dir))
			strlist_add(dirs, dir);
	}
	return true;
}
