#include "sandbox/named.h"

#include <fcntl.h>

#include "image/checkpoint.h"
#include "sandbox/migrate.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define NAME_MAX_LEN 63

bool named_check_name(const char *name, struct err *err)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

	if (len && len <= NAME_MAX_LEN && !name[len] && name[0] != '-' && name[len - 1] != '-')
		return true;
	err_set(err, ERR_USAGE, "'%s' cannot name a sandbox", name);
	return err_hint(err, "use up to %d lower-case letters, digits and inner dashes",
			NAME_MAX_LEN);
}

static char *dir_of(const char *name, struct err *err)
{
	AUTO(free) char *root =
		named_check_name(name, err) ? store_state_path("sandboxes", err) : NULL;

	return root ? path_join(root, name) : NULL;
}

bool named_exists(const char *name)
{
	AUTO(free) char *dir = dir_of(name, &(struct err){ 0 });

	return dir && spec_exists(dir);
}

bool named_list(struct strlist *dirs, struct err *err)
{
	AUTO(free) char *root = store_state_path("sandboxes", err);

	if (!root || !store_list(root, dirs, err))
		return false;
	for (size_t i = dirs->count; i-- > 0;)
		if (!spec_exists(dirs->items[i]))
			strlist_remove(dirs, i);
	return true;
}

char *named_find(const char *name, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };

	if (named_exists(name))
		return dir_of(name, err);
	if (!named_list(&dirs, err))
		return NULL;
	for (size_t i = 0; i < dirs.count; i++)
		strlist_add(&names, path_name(dirs.items[i]));

	const char *nearest = nearest_word(name, strlist_vector(&names));

	err_set(err, ERR_NO_SUCH_SANDBOX, "there is no sandbox named '%s'", name);
	if (nearest)
		err_hint(err, "did you mean '%s'?", nearest);
	else
		err_hint(err,
			 "see which there are with `esq ls -a`, or make one with `esq create`");
	return NULL;
}

static size_t sweep(const char *root, bool remove)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	struct err ignored;
	size_t count = 0;

	store_list(root, &dirs, &ignored);
	for (size_t i = 0; i < dirs.count; i++) {
		if (spec_exists(dirs.items[i]) || owner_is_alive(dirs.items[i]) ||
		    spec_exists(dirs.items[i])) /* which its owner may just have written */
			continue;
		count++;
		if (remove)
			remove_tree(dirs.items[i], &ignored);
	}
	return count;
}

size_t named_leftovers(bool remove)
{
	struct err ignored;
	AUTO(free) char *root = store_state_path("sandboxes", &ignored);
	AUTO(close) int guard = root && path_exists(root) ? owner_guard(root, &ignored) : -1;

	return guard < 0 ? 0 : sweep(root, remove);
}

/* Each name has a byte of one file, so that no file is left behind for it. */
int named_take_turn(const char *name)
{
	AUTO(free) char *path = store_state_path("names.lock", &(struct err){ 0 });
	AUTO(free) char *state = path ? path_parent(path) : NULL;
	AUTO(free) char *digits = xstrndup(short_digest(name, strlen(name)).text, 7);
	struct flock byte = { .l_type = F_WRLCK, .l_start = strtol(digits, NULL, 16), .l_len = 1 };
	int fd = state && make_dirs(state, &(struct err){ 0 })
			 ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
			 : -1;

	if (fd < 0 || fcntl(fd, F_SETLK, &byte) == 0 || (errno != EAGAIN && errno != EACCES))
		return fd;
	report_note("waiting for another command that is making or removing '%s'", name);
	while (fcntl(fd, F_SETLKW, &byte) < 0 && errno == EINTR)
		continue;
	return fd;
}

struct owner *named_claim_new(const char *name, struct err *err)
{
	AUTO(free) char *dir = dir_of(name, err);
	AUTO(free) char *root = dir ? path_parent(dir) : NULL;
	AUTO(close) int guard = root ? owner_guard(root, err) : -1;

	if (guard < 0)
		return NULL;
	sweep(root, true);
	if (!path_exists(dir))
		return owner_claim(dir, err);
	err_set(err, ERR_NAME_TAKEN, "there is a sandbox named '%s' already", name);
	err_hint(err, "choose another name, or first: esq rm %s", name);
	return NULL;
}

struct owner *named_claim_stopped(const char *dir, struct err *err)
{
	AUTO(owner_release) struct owner *owner = owner_claim(dir, err);

	if (!owner && err->kind == ERR_CONFLICT)
		err_set(err, ERR_RUNNING, "the sandbox '%s' is running", path_name(dir));
	if (owner)
		disk_sweep_spares(dir);
	if (owner && !(spec_renew(dir, err) && migrate_checkpoints(dir, err)))
		report_warning("%s", err->message); /* `esq rm` must work on a full disk too */
	if (!owner || spec_exists(dir))
		return take_ptr(&owner);
	err_set(err, ERR_NO_SUCH_SANDBOX, "the sandbox '%s' was removed", path_name(dir));
	return NULL;
}

bool named_remove(const struct owner *owner, struct err *err)
{
	AUTO(free) char *root = path_parent(owner->dir);
	AUTO(close) int guard = owner_guard(root, err);

	return guard >= 0 && spec_remove(owner->dir, err) && remove_tree(owner->dir, err);
}

char *named_ca_file(const char *dir)
{
	return path_join(dir, "ca.pem");
}
