/* Reading an export, which is foreign input. */
#include "image/export.h"

#include "image/base.h"
#include "image/save.h"
#include "image/sha256.h"
#include "image/tar_member.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_INDEX MIB

struct unpacking {
	const struct store *store;
	const struct import_request *request;
	struct archive *reader;
	const cJSON *next; /* the index's item for the archive's next member */
	const char *entry; /* what is being built */
};

static cJSON *read_index(struct archive *reader, const char *shown, struct err *err)
{
	AUTO(tar_member_release) struct tar_member member = { 0 };
	AUTO(buf_release) struct buf text = { 0 };

	if (!tar_next(reader, shown, NULL, &member, err) ||
	    !streq(buf_str(&member.path), "/" EXPORT_INDEX) ||
	    !unpack_member(reader, MAX_INDEX, &text, shown, err))
		return NULL;
	return json_parse(buf_str(&text), text.len, err);
}

bool export_detect(int fd)
{
	return tar_starts_with(fd, "/" EXPORT_INDEX);
}

bool import_check_free(const char *entry, bool replace, struct err *err)
{
	if (replace || !path_exists(entry))
		return true;
	err_set(err, ERR_NAME_TAKEN, "there is an image named '%s' already", path_name(entry));
	return err_hint(err, "choose another with --name, or replace it with --force");
}

static bool damaged(const struct unpacking *self, struct err *err)
{
	err_set(err, ERR_INVALID, "%s is damaged: it does not hold what its index lists",
		self->request->shown);
	return err_hint(err, "export it again");
}

/* The name below that folder of the next file, or NULL if it is elsewhere. */
static const char *next_below(const struct unpacking *self, const char *folder)
{
	const char *path = json_string(json_get(self->next, "path"));

	return path ? skip_prefix(path, folder) : NULL;
}

static bool unpack_folder(struct unpacking *self, const char *folder, const char *dir,
			  struct err *err)
{
	const char *shown = self->request->shown;
	AUTO(tar_member_release) struct tar_member member = { 0 };

	for (const char *name; (name = next_below(self, folder)); self->next = self->next->next) {
		const char *hash = json_string(json_get(self->next, "sha256"));
		AUTO(free) char *expected = xasprintf("/%s%s", folder, name);
		AUTO(free) char *path = path_join(dir, name);
		AUTO(free) char *what = xasprintf("%s in %s", expected + 1, shown);
		int64_t size;

		/* A member's path is clean, so one that is equal to it cannot lead out of dir. */
		if (!tar_next(self->reader, shown, NULL, &member, err))
			return false;
		if (member.record.type != UNPACK_FILE || !streq(member.path.data, expected) ||
		    !hash || !json_int(json_get(self->next, "size"), 0, JSON_MAX_INT, &size) ||
		    member.record.size != (uint64_t)size)
			return damaged(self, err);
		if (!unpack_to_file(self->reader, path, 0644, &(uint64_t){ member.record.size },
				    shown, err) ||
		    !sha256_verify(path, hash, what, err))
			return false;
	}
	return true;
}

/* The manifest is written anew, so that its hashes are our own. */
static bool build_base(const char *staging, void *context, struct err *err)
{
	struct unpacking *self = context;

	if (!import_check_free(self->entry, self->request->replace, err) ||
	    !unpack_folder(self, EXPORT_BASE, staging, err))
		return false;

	AUTO(image_close) struct image *image = base_read(staging, &(struct err){ 0 });

	if (!image || self->next)
		return damaged(self, err);

	const struct base_description description = {
		.name = path_name(self->entry),
		.label = path_name(self->entry),
		.distribution = image->base.distribution,
		.arch = image->arch,
		.env = strlist_vector(&image->env),
		.user = image->user,
		.workdir = image->workdir,
		.layer_count = image->base.layer_count,
		.own_init = image->own_init,
	};

	return base_finish(staging, &description, err);
}

/* A save finds its base by hash, so a name that another build has here is no obstacle. */
static bool add_base_of(const struct save *save, const struct unpacking *outer, struct err *err)
{
	const struct store *store = outer->store;
	const struct import_request request = { .shown = outer->request->shown };
	struct unpacking self = { store, &request, outer->reader, outer->next };

	if (!save->base_sha256 || !sha256_is_valid(save->base_sha256) || !save_is_over_import(save))
		return damaged(outer, err);

	AUTO(free) char *present = base_find_build(store, save->base_name, save->base_sha256);
	AUTO(free) char *entry = base_imported_entry(store, save->base_name);
	/* With more digits than a container image's name, so that it cannot be one. */
	AUTO(free) char *other_name = xasprintf("%.50s-%.12s", save->base_name, save->base_sha256);
	AUTO(free) char *other_entry = base_imported_entry(store, other_name);

	self.entry =
		path_exists(entry) || base_is_picked_by_esq(save->base_name) ? other_entry : entry;
	return present || store_replace(self.entry, build_base, &self, err);
}

static bool build_save(const char *staging, void *context, struct err *err)
{
	struct unpacking *self = context;

	if (!import_check_free(self->entry, self->request->replace, err) ||
	    !unpack_folder(self, EXPORT_SAVE, staging, err))
		return false;

	AUTO(save_free) struct save *save = save_read(staging, err);

	return save && (!self->next || add_base_of(save, self, err));
}

static bool read_start(struct unpacking *self, const cJSON *index, struct err *err)
{
	const cJSON *files = json_get(index, "files");

	if (index && !store_check_version(index, self->request->shown, EXPORT_VERSION, err))
		return false;
	self->next = cJSON_IsArray(files) ? files->child : NULL;
	return (self->next && json_string(json_get(index, "name"))) || damaged(self, err);
}

char *export_import(const struct store *store, const struct import_request *request,
		    struct err *err)
{
	AUTO(archive_read_free) struct archive *reader =
		tar_open_file(request->fd, request->shown, err);
	AUTO(cJSON_Delete) cJSON *index = reader ? read_index(reader, request->shown, err) : NULL;
	struct unpacking self = { store, request, reader };

	if (!read_start(&self, index, err))
		return NULL;

	const char *name = request->name ? request->name : json_string(json_get(index, "name"));
	bool is_save = next_below(&self, EXPORT_SAVE);

	/* Only the user may choose a path. */
	if (!(is_save && request->name) && !base_check_new_name(name, err)) {
		err_hint(err, "give it a name with --name");
		return NULL;
	}

	AUTO(free) char *entry =
		is_save ? save_target(name, err) : base_imported_entry(store, name);

	self.entry = entry;
	if (!entry || !store_replace(entry, is_save ? build_save : build_base, &self, err))
		return NULL;
	return take_ptr(&entry);
}
