#include "sandbox/spec_file.h"

#include "image/store.h"
#include "sandbox/migrate.h"
#include "util/files.h"
#include "util/report.h"

bool spec_exists(const char *home)
{
	AUTO(free) char *path = path_join(home, SPEC_FILE);

	return path_exists(path);
}

static bool read_any_version(struct sandbox_spec *spec, const char *home, const char *file,
			     bool *is_old, struct err *err)
{
	AUTO(free) char *path = path_join(home, file);
	AUTO(cJSON_Delete) cJSON *object = json_read_file(path, SPEC_MAX_BYTES, err);

	if (!object || !store_check_version(object, path, SPEC_FORMAT, err))
		return false;
	*is_old = cJSON_GetNumberValue(json_get(object, "version")) < SPEC_FORMAT;
	if ((*is_old ? migrate_spec(spec, object, err) : spec_from_json(spec, object, err)) &&
	    (spec->directory || err_set(err, ERR_INVALID, "it names no directory")))
		return true;
	spec_release(spec);
	err->kind = ERR_INVALID;
	return err_wrap(err, "%s is damaged", path);
}

bool spec_read_as(struct sandbox_spec *spec, const char *home, const char *file, struct err *err)
{
	return read_any_version(spec, home, file, &(bool){ false }, err);
}

bool spec_read(struct sandbox_spec *spec, const char *home, struct err *err)
{
	return spec_read_as(spec, home, SPEC_FILE, err);
}

bool spec_write_as(const struct sandbox_spec *spec, const char *home, const char *file,
		   struct err *err)
{
	AUTO(free) char *path = path_join(home, file);
	AUTO(cJSON_Delete) cJSON *object = spec_to_json(spec, true);
	AUTO(buf_release) struct buf text = { 0 };

	json_print_indented(&text, object);
	if (text.len > SPEC_MAX_BYTES)
		return err_set(err, ERR_INVALID, "a sandbox's spec takes %d MiB at most",
			       (int)(SPEC_MAX_BYTES / MIB));
	return write_file_atomic(path, text.data, text.len, 0600, err);
}

bool spec_renew(const char *home, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	bool is_old = false;

	return !read_any_version(&spec, home, SPEC_FILE, &is_old, &(struct err){ 0 }) || !is_old ||
	       spec_write_as(&spec, home, SPEC_FILE, err);
}

static void set_aside(struct sandbox_spec *spec, const struct mount_list *former, bool warn)
{
	struct mount_list *aside = &spec->record.set_aside;

	for (size_t i = 0; i < former->count; i++) {
		const struct mount_spec *mount = &former->items[i];

		if (!mount->copy_on_write || mount_list_has_copy(&spec->grants.mounts, mount))
			continue;
		mount_list_insert(aside, aside->count, mount);
		if (warn)
			report_warning(
				"the copy of %s is left out now; its unapplied changes come back "
				"with it, and `esq rm` keeps them, but `esq diff` does not show "
				"them now",
				mount->host_path);
	}
}

bool spec_write(struct sandbox_spec *spec, const char *home, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec old = { 0 };
	AUTO(mount_list_release) struct mount_list aside = spec->record.set_aside;

	spec->record.set_aside = (struct mount_list){ 0 };
	spec_read(&old, home, &(struct err){ 0 });
	set_aside(spec, &aside, false);
	set_aside(spec, &old.grants.mounts, true);
	return spec_write_as(spec, home, SPEC_FILE, err);
}

bool spec_remove(const char *home, struct err *err)
{
	AUTO(free) char *path = path_join(home, SPEC_FILE);

	return remove_tree(path, err) && sync_path(home, err);
}
