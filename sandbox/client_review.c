#include "sandbox/client_review.h"

#include "sandbox/named.h"
#include "sandbox/unnamed.h"
#include "util/files.h"
#include "util/text.h"

/* With no path, any copy-on-write mount will do. */
static bool has_copy_of(const char *dir, const char *path)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	const struct mount_list *mounts = &spec.grants.mounts;

	if (!owner_is_alive(dir) || !spec_read(&spec, dir, &(struct err){ 0 }))
		return false;
	for (size_t i = 0; i < mounts->count; i++)
		if (mounts->items[i].copy_on_write &&
		    (!path || path_is_within(path, mounts->items[i].host_path)))
			return true;
	return false;
}

/* A guess could apply one agent's work in place of another's. */
static void refuse_to_guess(const struct strlist *dirs, struct err *err)
{
	AUTO(strlist_release) struct strlist ids = { 0 };

	for (size_t i = 0; i < dirs->count; i++)
		strlist_add(&ids, path_name(dirs->items[i]));

	AUTO(free) char *known = strlist_join(&ids, ", ");

	err_set(err, ERR_CONFLICT, "several unnamed sandboxes have a copy of this folder");
	err_hint(err, "give one of these as NAME: %s", known);
}

struct client *client_for_review(const char *name, struct err *err)
{
	AUTO(strlist_release) struct strlist here = { 0 };
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *cwd = getcwd(NULL, 0);
	const char *meant = client_default_name(name);

	if (!cwd || (meant && named_exists(meant)))
		return client_use(name, err);
	if (!unnamed_list(&here, err) || !unnamed_list_all(&dirs, err))
		return NULL;

	/* The server that was started here is the one that every other command means. */
	if (!meant && here.count && has_copy_of(here.items[0], NULL))
		return client_use(NULL, err);
	for (size_t i = dirs.count; i--;)
		if ((meant && !streq(path_name(dirs.items[i]), meant)) ||
		    !has_copy_of(dirs.items[i], meant ? NULL : cwd))
			strlist_remove(&dirs, i);
	if (dirs.count <= 1)
		return dirs.count ? client_new(dirs.items[0]) : client_use(name, err);
	refuse_to_guess(&dirs, err);
	return NULL;
}

cJSON *client_request_folded(const struct client *client, const char *route, cJSON *body,
			     struct err *err)
{
	json_add_bool(body, "foldIgnored", true);

	cJSON *result = client_request(client, "POST", route, body, err);

	/* An owner from before an upgrade refuses the field, and may hold the only copy of work. */
	if (result || err->kind != ERR_INVALID || !strstr(err->message, "'foldIgnored'"))
		return result;
	cJSON_DeleteItemFromObject(body, "foldIgnored");
	*err = (struct err){ 0 };
	return client_request(client, "POST", route, body, err);
}
