#include "sandbox/unnamed.h"

#include <inttypes.h>

#include "image/store.h"
#include "image/unpack.h"
#include "sandbox/rescue.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

static char *servers_dir(struct err *err)
{
	return store_state_path("servers", err);
}

/* How the names of this directory's owners start. Kept short, for other programs' socket paths. */
static char *name_prefix(void)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);

	return cwd ? xasprintf("%.16s-", short_digest(cwd, strlen(cwd)).text) : NULL;
}

/* Call with the guard held. */
static void clear_away(const char *dir)
{
	struct err failure;

	if (!rescue_is_due(dir))
		remove_tree(dir, &failure);
	else if (!rescue_adopt(dir, &failure))
		report_warning("the unapplied changes of a VM that ended wait in %s: %s", dir,
			       failure.message);
}

static struct owner *claim_next(const char *prefix, struct err *err)
{
	AUTO(free) char *root = servers_dir(err);
	AUTO(close) int guard = root ? owner_guard(root, err) : -1;
	AUTO(strlist_release) struct strlist names = { 0 };
	uint64_t last = 0;

	if (guard < 0 || !list_dir(root, &names, err))
		return NULL;
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *dir = path_join(root, names.items[i]);
		const char *number = skip_prefix(names.items[i], prefix);

		if (!rescue_is_notice(names.items[i]) && !owner_is_alive(dir))
			clear_away(dir);
		if (number && path_exists(dir))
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

bool unnamed_list_all(struct strlist *dirs, struct err *err)
{
	AUTO(free) char *root = servers_dir(err);

	return root && store_list(root, dirs, err);
}

bool unnamed_holds(const char *path)
{
	AUTO(free) char *root = servers_dir(&(struct err){ 0 });
	AUTO(free) char *real_root = root ? realpath(root, NULL) : NULL;

	return real_root && !path_climbs(path) && path_is_within(path, real_root);
}

static bool was_killed(const char *dir)
{
	AUTO(free) char *lock = path_join(dir, OWNER_LOCK);

	return path_exists(lock) && !owner_is_alive(dir);
}

/* Nearly every command comes here, so one with nothing to do takes no lock. */
static void sweep(bool tells)
{
	struct err ignored;
	AUTO(free) char *root = servers_dir(&ignored);
	AUTO(strlist_release) struct strlist paths = { 0 };
	bool any = false;

	if (!root || !list_dir_paths(root, "", &paths, &ignored))
		return;
	for (size_t i = 0; i < paths.count && !any; i++)
		any = rescue_is_notice(path_name(paths.items[i])) || was_killed(paths.items[i]);

	AUTO(close) int guard = any ? owner_guard(root, &ignored) : -1;

	if (guard < 0)
		return;
	for (size_t i = 0; i < paths.count; i++)
		if (was_killed(paths.items[i]))
			clear_away(paths.items[i]);
	strlist_release(&paths);
	list_dir_paths(root, "", &paths, &ignored);
	for (size_t i = 0; tells && i < paths.count; i++)
		if (rescue_is_notice(path_name(paths.items[i])))
			rescue_tell(paths.items[i]);
}

void unnamed_sweep(void)
{
	sweep(false);
}

void unnamed_sweep_and_tell(void)
{
	sweep(true);
}

static void rescue_own(const struct owner *owner)
{
	AUTO(free) char *root = path_parent(owner->dir);
	AUTO(close) int guard = owner_guard(root, &(struct err){ 0 });

	if (guard >= 0)
		clear_away(owner->dir);
}

void unnamed_remove(const struct owner *owner, bool keep_log)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(free) char *lock = path_join(owner->dir, OWNER_LOCK);
	struct err ignored;

	/* A log has to stay in its place for now, so then the next sweep does the rescue. */
	if (rescue_is_due(owner->dir)) {
		if (!keep_log)
			rescue_own(owner);
		return;
	}

	/* The lock goes last, since whoever waits for our end then looks at what is left. */
	list_dir_paths(owner->dir, "", &paths, &ignored);
	for (size_t i = 0; i < paths.count; i++)
		if (!streq(paths.items[i], lock) &&
		    !(keep_log && streq(paths.items[i], owner->log)))
			remove_tree(paths.items[i], &ignored);
	unlink(lock);
	rmdir(owner->dir);
}
