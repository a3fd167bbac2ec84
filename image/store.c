#include "image/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"

#define MAX_RECORD (4 * MIB)
#define QUICKSAND_INDEX "https://microsoft.github.io/quicksand/simple/"
#define DEFAULT_INDEX "https://pypi.org/simple"

/* An entry NAME is changed only under LOCK_PREFIX NAME, through STAGING_PREFIX NAME. */
#define LOCK_PREFIX ".esq-lock-"
#define STAGING_PREFIX ".esq-staging-"

static char *user_dir(const char *xdg_variable, const char *below_home, struct err *err)
{
	const char *base = getenv(xdg_variable);

	/* The XDG specification has a relative path ignored. */
	if (base && base[0] == '/')
		return path_join(base, "esq");

	AUTO(free) char *path = xasprintf("~/%s/esq", below_home);

	return path_absolute(path, err);
}

static char *state_dir(struct err *err)
{
	return user_dir("XDG_STATE_HOME", ".local/state", err);
}

char *store_state_path(const char *name, struct err *err)
{
	AUTO(free) char *state = state_dir(err);

	return state ? path_join(state, name) : NULL;
}

static bool find_paths(struct store *store, const struct store_options *options, struct err *err)
{
	const char *cache = given_or_env(options->cache_dir, "ESQ_CACHE_DIR");
	const char *wheels = given_or_env(options->wheel_dir, "ESQ_WHEEL_DIR");

	store->cache =
		cache ? path_absolute(cache, err) : user_dir("XDG_CACHE_HOME", ".cache", err);
	if (!store->cache)
		return false;
	store->state = state_dir(err);
	if (!store->state)
		return false;
	store->wheel_dir = wheels ? path_absolute(wheels, err) : NULL;
	return !wheels || store->wheel_dir;
}

static bool find_arch(struct store *store, const char *name, struct err *err)
{
	if (!name || (store->arch = arch_find(name)))
		return true;
	err_set(err, ERR_INVALID, "--arch names no CPU that esq can run: '%s'", name);
	return err_hint(err, "choose one of: " ARCH_NAMES);
}

bool store_open(struct store *store, const struct store_options *options, struct err *err)
{
	const char *index = given_or_env(options->index_url, "PIP_INDEX_URL");
	const char *images = given_or_env(options->quicksand_index, "ESQ_QUICKSAND_INDEX");

	*store = (struct store){ .index_url = xstrdup(index ? index : DEFAULT_INDEX) };
	store->quicksand_index = xstrdup(images ? images : QUICKSAND_INDEX);
	strlist_add_all(&store->sha256, options->sha256);
	strlist_add_all(&store->parents, options->parents);
	store->base_version = options->base_version ? xstrdup(options->base_version) : NULL;
	if (find_arch(store, options->arch, err) && find_paths(store, options, err))
		return true;
	store_close(store);
	return false;
}

void store_close(struct store *store)
{
	free(store->cache);
	free(store->state);
	free(store->index_url);
	free(store->wheel_dir);
	free(store->base_version);
	free(store->quicksand_index);
	strlist_release(&store->sha256);
	strlist_release(&store->parents);
	*store = (struct store){ 0 };
}

/* The right to change one entry. */
struct claim {
	char *parent;
	char *lock_path;
	char *staging;
	int lock;
};

#define CLAIM_INIT ((struct claim){ .lock = -1 })

static void claim_release(struct claim *claim)
{
	if (claim->lock >= 0) {
		struct err ignored = { 0 };

		/* If the staging stays, so does the lock file that leads a sweep to it. */
		if (remove_tree(claim->staging, &ignored))
			unlink(claim->lock_path);
	}
	close_fd(&claim->lock);
	free(claim->parent);
	free(claim->lock_path);
	free(claim->staging);
}
#define auto_claim_release claim_release

static bool claim_try(struct claim *claim, const char *entry, struct err *err)
{
	const char *name = path_name(entry);

	claim->parent = path_parent(entry);
	claim->lock_path = xasprintf("%s/" LOCK_PREFIX "%s", claim->parent, name);
	claim->staging = xasprintf("%s/" STAGING_PREFIX "%s", claim->parent, name);
	if (!make_dirs(claim->parent, err))
		return false;
	claim->lock = lock_file(claim->lock_path, LOCK_EX | LOCK_NB, err);
	return claim->lock >= 0;
}

static bool claim_wait(struct claim *claim, const char *entry, struct err *err)
{
	if (!claim_try(claim, entry, err)) {
		if (err->kind != ERR_CONFLICT)
			return false;
		*err = (struct err){ 0 };
		report_debug("waiting for the process that is making %s", entry);
		claim->lock = lock_file(claim->lock_path, LOCK_EX, err);
	}
	return claim->lock >= 0 && remove_tree(claim->staging, err);
}

static uint64_t sweep_entry(const char *dir, const char *name)
{
	AUTO(free) char *entry = path_join(dir, name);
	AUTO(claim_release) struct claim claim = CLAIM_INIT;
	struct err ignored = { 0 };

	return claim_try(&claim, entry, &ignored) ? tree_size(claim.staging) : 0;
}

uint64_t store_sweep(const char *dir)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	struct err ignored = { 0 };
	uint64_t freed = 0;

	if (!list_dir(dir, &names, &ignored))
		return 0;
	for (size_t i = 0; i < names.count; i++) {
		const char *name = skip_prefix(names.items[i], LOCK_PREFIX);

		if (!name)
			name = skip_prefix(names.items[i], STAGING_PREFIX);
		if (name && *name)
			freed += sweep_entry(dir, name);
	}
	return freed;
}

/* Locks the directory that has the entry's name now, which a remover may change meanwhile. */
static int lock_entry(const char *entry, int operation, struct err *err)
{
	for (;;) {
		AUTO(close) int fd = open(entry, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		struct stat locked, named;

		if (fd >= 0 && flock(fd, operation) == 0 && fstat(fd, &locked) == 0 &&
		    stat(entry, &named) == 0) {
			if (locked.st_ino == named.st_ino)
				return take_fd(&fd);
		} else if (errno == ENOENT) {
			err_set(err, ERR_NOT_FOUND, "%s does not exist", entry);
			return -1;
		} else if (errno == EWOULDBLOCK) {
			err_set(err, ERR_CONFLICT, "%s is in use", entry);
			err_hint(err, "stop the sandboxes that use it first");
			return -1;
		} else if (errno != EINTR) {
			err_sys(err, errno, "cannot open %s", entry);
			return -1;
		}
	}
}

int store_lock_shared(const char *entry, struct err *err)
{
	return lock_entry(entry, LOCK_SH, err);
}

static int hold_entry(const char *entry, struct err *err)
{
	int hold = store_lock_shared(entry, err);

	/* A read-only cache works too, so this may fail. */
	if (hold >= 0)
		(void)futimens(hold, NULL);
	return hold;
}

static bool build_staging(const struct claim *claim, store_build_fn *build, void *context,
			  struct err *err)
{
	if (mkdir(claim->staging, 0777) < 0)
		return err_sys(err, errno, "cannot create %s", claim->staging);
	return build(claim->staging, context, err) && sync_tree(claim->staging, err);
}

static bool publish(const struct claim *claim, const char *entry, struct err *err)
{
	if (rename(claim->staging, entry) < 0)
		return err_sys(err, errno, "cannot create %s", entry);
	return sync_path(claim->parent, err);
}

int store_ensure(const char *entry, store_build_fn *build, void *context, struct err *err)
{
	AUTO(free) char *parent = path_parent(entry);

	store_sweep(parent);

	int hold = hold_entry(entry, err);

	if (hold >= 0 || err->kind != ERR_NOT_FOUND || !build)
		return hold;
	*err = (struct err){ 0 };

	AUTO(claim_release) struct claim claim = CLAIM_INIT;

	if (!claim_wait(&claim, entry, err))
		return -1;
	if (!path_exists(entry) &&
	    !(build_staging(&claim, build, context, err) && publish(&claim, entry, err)))
		return -1;
	return hold_entry(entry, err);
}

bool store_check_unused(const char *entry, struct err *err)
{
	AUTO(close) int lock = lock_entry(entry, LOCK_EX | LOCK_NB, err);

	return lock >= 0;
}

static bool replace(const char *entry, bool force, store_build_fn *build, void *context,
		    struct err *err)
{
	AUTO(claim_release) struct claim claim = CLAIM_INIT;

	if (!claim_wait(&claim, entry, err))
		return false;

	bool exists = path_exists(entry);

	/* Checked before the long build as a courtesy, and after it for safety. */
	if ((exists && !force && !store_check_unused(entry, err)) ||
	    !build_staging(&claim, build, context, err))
		return false;
	if (!exists)
		return publish(&claim, entry, err);

	AUTO(close) int lock = force ? -1 : lock_entry(entry, LOCK_EX | LOCK_NB, err);

	if (!force && lock < 0)
		return false;
	if (!os_exchange(claim.staging, entry)) {
		if (force)
			return remove_tree(entry, err) && publish(&claim, entry, err);
		err_sys(err, errno, "cannot replace %s", entry);
		return err->sys_errno == EINVAL &&
		       err_hint(err, "its file system cannot swap two folders; use a local one");
	}
	return sync_path(claim.parent, err);
}

bool store_replace(const char *entry, store_build_fn *build, void *context, struct err *err)
{
	return replace(entry, false, build, context, err);
}

bool store_renew(const char *entry, store_build_fn *build, void *context, struct err *err)
{
	return replace(entry, true, build, context, err);
}

bool store_remove(const char *entry, bool force, struct err *err)
{
	AUTO(claim_release) struct claim claim = CLAIM_INIT;

	if (!claim_wait(&claim, entry, err))
		return false;
	if (!path_exists(entry))
		return true;

	AUTO(close) int lock = force ? -1 : lock_entry(entry, LOCK_EX | LOCK_NB, err);

	if (!force && lock < 0)
		return false;
	if (rename(entry, claim.staging) < 0)
		return err_sys(err, errno, "cannot remove %s", entry);
	close_fd(&lock);
	/* The rename must reach the disk first, or a crash could leave half an entry. */
	return sync_path(claim.parent, err) && remove_tree(claim.staging, err);
}

bool store_copy_file(const char *from, const char *to, struct err *err)
{
	AUTO(close) int source = open(from, O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (source < 0 || fstat(source, &st) < 0)
		return err_sys(err, errno, "cannot read %s", from);

	AUTO(close) int copy = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (copy < 0)
		return err_sys(err, errno, "cannot create %s", to);
	if (!copy_sparse(source, copy, (uint64_t)st.st_size, err))
		return err_wrap(err, "cannot copy %s", from);
	return close(take_fd(&copy)) == 0 || err_sys(err, errno, "cannot write %s", to);
}

bool store_share_file(const char *from, const char *to, struct err *err)
{
	return link(from, to) == 0 || store_copy_file(from, to, err);
}

bool store_list(const char *dir, struct strlist *entries, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!list_dir(dir, &names, err))
		return false;
	for (size_t i = 0; i < names.count; i++)
		if (names.items[i][0] != '.')
			strlist_add_owned(entries, path_join(dir, names.items[i]));
	return true;
}

int64_t store_last_use(const char *entry)
{
	struct stat st;

	return stat(entry, &st) == 0 ? st.st_mtime : 0;
}

bool store_check_version(const cJSON *record, const char *shown, int newest, struct err *err)
{
	int64_t version;

	if (!json_int(json_get(record, "version"), 1, JSON_MAX_INT, &version))
		return err_set(err, ERR_INVALID, "%s is damaged: it has no version", shown);
	if (version <= newest)
		return true;
	err_set(err, ERR_FAILED, "%s was written by a later esq", shown);
	return err_hint(err, "upgrade esq");
}

cJSON *store_read_record(const char *dir, const char *name, int newest, struct err *err)
{
	AUTO(free) char *path = path_join(dir, name);
	AUTO(cJSON_Delete) cJSON *record = json_read_file(path, MAX_RECORD, err);

	return record && store_check_version(record, path, newest, err) ? take_ptr(&record) : NULL;
}
