#include "image/portable/objects.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "image/portable/s3.h"
#include "image/portable/s3_reply.h"
#include "util/files.h"
#include "util/text.h"

#define ABANDONED_SECONDS (24 * 3600)

struct objects {
	char *location;
	struct s3 *s3; /* NULL for a folder */
};

struct objects *objects_open(const char *location, struct err *err)
{
	AUTO(objects_close) struct objects *objects = xcalloc(1, sizeof(*objects));
	size_t scheme = strcspn(location, ":/");

	if (skip_prefix(location, S3_SCHEME)) {
		objects->location = xstrdup(location);
		return (objects->s3 = s3_open(location, err)) ? take_ptr(&objects) : NULL;
	}
	if (!*location || skip_prefix(location + scheme, "://")) {
		err_set(err, ERR_INVALID, "an export is kept in a folder or at an s3:// address");
		err_hint(err, "for another server that speaks S3, set AWS_ENDPOINT_URL too");
		return NULL;
	}
	return (objects->location = path_absolute(location, err)) ? take_ptr(&objects) : NULL;
}

struct objects *objects_open_relay(const char *endpoint, const char *bucket, struct err *err)
{
	AUTO(objects_close) struct objects *objects = xcalloc(1, sizeof(*objects));

	objects->location = xstrdup(S3_RELAY_NAME);
	return (objects->s3 = s3_open_relay(endpoint, bucket, err)) ? take_ptr(&objects) : NULL;
}

void objects_close(struct objects *objects)
{
	if (!objects)
		return;
	s3_close(objects->s3);
	free(objects->location);
	free(objects);
}

const char *objects_location(const struct objects *objects)
{
	return objects->location;
}

static bool check_key(const char *key, struct err *err)
{
	AUTO(free) char *copy = xstrdup(key);

	for (char *rest = copy; rest;)
		if (!object_name_is_plain(strsep(&rest, "/")))
			return err_set(err, ERR_INVALID, "'%s' cannot name an object", key);
	return true;
}

/* Each new folder is synced into its parent, or a crash could take a whole one away. */
static bool make_synced_dirs(const char *dir, struct err *err)
{
	AUTO(free) char *missing = xstrdup(dir);
	AUTO(strlist_release) struct strlist parents = { 0 };

	while (!path_exists(missing)) {
		strlist_add_owned(&parents, path_parent(missing));
		free(missing);
		missing = xstrdup(parents.items[parents.count - 1]);
	}

	bool made = make_dirs(dir, err);

	for (size_t i = 0; made && i < parents.count; i++)
		made = sync_path(parents.items[i], err);
	return made;
}

bool objects_put(struct objects *objects, const char *key, const void *data, size_t len,
		 struct err *err)
{
	if (!check_key(key, err))
		return false;
	if (objects->s3)
		return s3_send(objects->s3, &(struct s3_request){ "PUT", key, NULL, data, len },
			       err);

	AUTO(free) char *path = path_join(objects->location, key);
	AUTO(free) char *dir = path_parent(path);

	return make_synced_dirs(dir, err) && write_file_atomic(path, data, len, 0600, err);
}

/* The folder may be a stranger's, with a pipe or a device in a file's place. */
static bool get_file(const char *path, size_t max_bytes, struct buf *out, struct err *err)
{
	struct stat st;

	if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
		return err_set(err, ERR_INVALID, "%s is not a file", path);
	return read_file(path, max_bytes, out, err);
}

bool objects_get(struct objects *objects, const char *key, size_t max_bytes, struct buf *out,
		 struct err *err)
{
	AUTO(free) char *path = path_join(objects->location, key);
	const struct s3_request request = { "GET", key, .reply = out, .max_reply = max_bytes };

	return check_key(key, err) && (objects->s3 ? s3_send(objects->s3, &request, err)
						   : get_file(path, max_bytes, out, err));
}

static bool send_unless_missing(struct s3 *s3, const char *method, const char *key, bool *found,
				struct err *err)
{
	struct err failure = { 0 };

	*found = s3_send(s3, &(struct s3_request){ method, key }, &failure);
	if (*found || failure.kind == ERR_NOT_FOUND)
		return true;
	*err = failure;
	return false;
}

bool objects_has(struct objects *objects, const char *key, bool *has, struct err *err)
{
	AUTO(free) char *path = path_join(objects->location, key);
	struct stat st;

	if (!check_key(key, err))
		return false;
	if (objects->s3)
		return send_unless_missing(objects->s3, "HEAD", key, has, err);
	*has = stat(path, &st) == 0;
	return *has || errno == ENOENT || err_sys(err, errno, "cannot read %s", path);
}

bool objects_delete(struct objects *objects, const char *key, struct err *err)
{
	AUTO(free) char *path = path_join(objects->location, key);

	if (!check_key(key, err))
		return false;
	if (objects->s3)
		return send_unless_missing(objects->s3, "DELETE", key, &(bool){ false }, err);
	return unlink(path) == 0 || errno == ENOENT ||
	       err_sys(err, errno, "cannot remove %s", path);
}

static bool visit_file(const char *dir, const char *name, objects_visit_fn *visit, void *context,
		       struct err *err)
{
	AUTO(free) char *path = path_join(dir, name);
	struct stat st;

	if (stat(path, &st) < 0)
		return errno == ENOENT || err_sys(err, errno, "cannot read %s", path);

	/* What a killed objects_put left. */
	if (skip_prefix(name, TEMPORARY_PREFIX) && st.st_mtime < time(NULL) - ABANDONED_SECONDS)
		unlink(path);
	return !S_ISREG(st.st_mode) || !object_name_is_plain(name) ||
	       visit(&(struct object_info){ name, (uint64_t)st.st_size, st.st_mtime }, context,
		     err);
}

bool objects_list(struct objects *objects, const char *folder, objects_visit_fn *visit,
		  void *context, struct err *err)
{
	AUTO(free) char *dir = path_join(objects->location, folder);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!check_key(folder, err))
		return false;
	if (objects->s3)
		return s3_list(objects->s3, folder, visit, context, err);

	bool listed = list_dir(dir, &names, err);

	for (size_t i = 0; listed && i < names.count; i++)
		listed = visit_file(dir, names.items[i], visit, context, err);
	return listed;
}
