#include "image/checkpoint.h"

#include <ctype.h>
#include <sodium.h>
#include <sys/stat.h>

#include "image/layers.h"
#include "image/pin.h"
#include "image/qcow2.h"
#include "util/clock.h"
#include "util/fdlist.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define DISK_FORMAT 1
#define FORMAT 2
#define DISK_RECORD "disk.json"
#define TAG_MAX 64

char *disk_dir(const char *home)
{
	return path_join(home, "disk");
}

/* The store syncs a staged folder before it gets its name, so a record there needs no care. */
static bool stage_record(const char *dir, const char *name, const cJSON *record, struct err *err)
{
	AUTO(free) char *path = path_join(dir, name);
	AUTO(buf_release) struct buf text = { 0 };

	json_print_indented(&text, record);
	return write_new_file(path, &text, err);
}

static bool replace_record(const char *dir, const char *name, const cJSON *record, struct err *err)
{
	AUTO(free) char *path = path_join(dir, name);

	return json_write_file(path, record, err);
}

static cJSON *describe_position(const char *tag)
{
	cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", DISK_FORMAT);
	json_add_string(record, "checkpoint", tag);
	return record;
}

bool disk_fill(const char *dir, const char *const *frozen, uint64_t virtual_bytes,
	       const char *checkpoint, struct err *err)
{
	for (; *frozen; frozen++)
		if (!layers_add_frozen(dir, *frozen, err))
			return false;

	AUTO(cJSON_Delete) cJSON *position = describe_position(checkpoint);

	return layers_stage_empty(dir, virtual_bytes, err) &&
	       stage_record(dir, DISK_RECORD, position, err);
}

bool disk_copy_reads(const char *from, const char *to, struct err *err)
{
	AUTO(free) char *source = path_join(from, DISK_READS);
	AUTO(free) char *copy = path_join(to, DISK_READS);

	return !path_exists(source) || store_copy_file(source, copy, err);
}

static bool read_position(const char *home, bool or_inherited, char **tag, struct err *err)
{
	AUTO(free) char *dir = disk_dir(home);
	AUTO(cJSON_Delete) cJSON *record = NULL;

	if (path_exists(dir) && !(record = store_read_record(dir, DISK_RECORD, DISK_FORMAT, err)))
		return false;
	*tag = or_inherited || !json_get(record, "inherited")
		       ? json_dup_string(json_get(record, "checkpoint"))
		       : NULL;
	return true;
}

bool disk_read_position(const char *home, char **tag, struct err *err)
{
	return read_position(home, true, tag, err);
}

bool disk_read_last_used(const char *home, char **tag, struct err *err)
{
	return read_position(home, false, tag, err);
}

static bool write_position(const char *home, const char *tag, bool is_inherited, struct err *err)
{
	AUTO(free) char *dir = disk_dir(home);
	AUTO(cJSON_Delete) cJSON *position = describe_position(tag);

	if (is_inherited)
		json_add_bool(position, "inherited", true);
	return replace_record(dir, DISK_RECORD, position, err);
}

bool disk_write_position(const char *home, const char *tag, struct err *err)
{
	return write_position(home, tag, false, err);
}

char *disk_new_spare_dir(const char *home)
{
	return xasprintf("%s/" SPARE_PREFIX "disk-%08x", home, randombytes_random());
}

void disk_sweep_spares(const char *home)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	struct err ignored;

	list_dir_paths(home, SPARE_PREFIX, &dirs, &ignored);
	for (size_t i = 0; i < dirs.count; i++)
		remove_tree(dirs.items[i], &ignored);
}

void checkpoint_sweep(const char *home)
{
	AUTO(free) char *parent = path_join(home, "checkpoints");

	store_sweep(home);
	store_sweep(parent);
}

static bool is_tag(const char *tag)
{
	size_t len = 0;

	while (isalnum((unsigned char)tag[len]) || (len && tag[len] && strchr("._-", tag[len])))
		len++;
	return len && len <= TAG_MAX && !tag[len];
}

char *checkpoint_dir(const char *home, const char *tag, struct err *err)
{
	if (is_tag(tag))
		return xasprintf("%s/checkpoints/%s", home, tag);
	err_set(err, ERR_INVALID, "'%s' cannot name a checkpoint", tag);
	err_hint(err,
		 "use up to %d letters, digits, dots, dashes and underscores, starting with a "
		 "letter or digit",
		 TAG_MAX);
	return NULL;
}

bool checkpoint_list_dirs(const char *home, struct strlist *dirs, struct err *err)
{
	AUTO(free) char *parent = path_join(home, "checkpoints");

	return store_list(parent, dirs, err);
}

char *checkpoint_new_dir(const char *home, const char *tag, struct err *err)
{
	AUTO(free) char *dir = checkpoint_dir(home, tag, err);
	AUTO(strlist_release) struct strlist dirs = { 0 };

	if (!dir || !checkpoint_list_dirs(home, &dirs, err))
		return NULL;
	if (path_exists(dir)) {
		err_set(err, ERR_NAME_TAKEN, "there is a checkpoint '%s' already", tag);
		err_hint(err, "choose another tag, or first: esq checkpoint [NAME] --delete %s",
			 tag);
	} else if (dirs.count >= CHECKPOINTS_MAX) {
		err_set(err, ERR_CONFLICT, "a sandbox keeps %d checkpoints at most",
			CHECKPOINTS_MAX);
		err_hint(err, "remove some: esq checkpoint [NAME] --delete TAG");
	} else {
		return take_ptr(&dir);
	}
	return NULL;
}

cJSON *checkpoint_measure_files(const char *dir, const struct strlist *names)
{
	cJSON *files = cJSON_CreateObject();

	for (size_t i = 0; i < names->count; i++) {
		AUTO(free) char *path = path_join(dir, names->items[i]);
		struct stat st;

		if (stat(path, &st) == 0)
			json_add_int(files, names->items[i], st.st_size);
		else
			json_add_null(files, names->items[i]);
	}
	return files;
}

bool checkpoint_finish(const char *dir, const char *parent, uint64_t new_layer_bytes,
		       const char *image_id, cJSON *machine, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();
	AUTO(strlist_release) struct strlist names = { 0 };
	uint64_t bytes = new_layer_bytes;

	json_add_int(record, "version", FORMAT);
	json_add_string(record, "parent", parent);
	json_add_int(record, "createdAtUs", clock_ns(CLOCK_REALTIME) / 1000);
	json_add_string(record, "image", image_id);
	json_add(record, "machine", machine);
	if (!list_dir(dir, &names, err))
		return false;
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *path = path_join(dir, names.items[i]);
		struct stat st;

		if (stat(path, &st) == 0 && st.st_nlink == 1)
			bytes += tree_size(path);
	}
	json_add(record, "files", checkpoint_measure_files(dir, &names));
	json_add_int(record, "bytes", (int64_t)bytes);
	return stage_record(dir, CHECKPOINT_RECORD, record, err);
}

static bool is_migrated(const struct checkpoint *checkpoint)
{
	return number_of(checkpoint->record, "version") == FORMAT;
}

static bool is_part_of_disk(const char *name)
{
	return skip_prefix(name, LAYERS_PREFIX) || streq(name, DISK_READS);
}

/* Files are found by listing, and QEMU reads zeros past a layer's end, so neither would show. */
static bool check_files(const struct checkpoint *checkpoint, bool of_disk, struct err *err)
{
	const cJSON *file;

	cJSON_ArrayForEach(file, json_get(checkpoint->record, "files")) {
		if (is_part_of_disk(file->string) != of_disk)
			continue;

		AUTO(free) char *path = path_join(checkpoint->dir, file->string);
		struct stat st;
		int64_t size;

		if (stat(path, &st) < 0)
			return errno == ENOENT ? err_set(err, ERR_INVALID, "%s is missing", path)
					       : err_sys(err, errno, "cannot read %s", path);
		if (json_int(file, 0, JSON_MAX_INT, &size) && st.st_size != size)
			return err_set(err, ERR_INVALID, "%s has %lld bytes, and should have %lld",
				       path, (long long)st.st_size, (long long)size);
	}
	return true;
}

static bool check_layers(const struct checkpoint *checkpoint, struct err *err)
{
	const cJSON *files = json_get(checkpoint->record, "files");

	if (!cJSON_IsObject(files))
		return err_set(err, ERR_INVALID, "its record lists no files");
	for (size_t i = 0; i < checkpoint->layers.count; i++)
		if (!json_get(files, path_name(checkpoint->layers.items[i])))
			return err_set(err, ERR_INVALID, "%s is no part of it",
				       checkpoint->layers.items[i]);
	return check_files(checkpoint, true, err) &&
	       (checkpoint->layers.count || err_set(err, ERR_INVALID, "it has no disk layer"));
}

static bool check_disk(const struct checkpoint *checkpoint, const char *home, struct err *err)
{
	const char *tag = path_name(checkpoint->dir);
	const char *theirs = json_string(json_get(checkpoint->record, "image"));
	AUTO(free) char *ours = pinned_image_id(home);

	if (theirs && ours && !streq(theirs, ours)) {
		err_set(err, ERR_CONFLICT,
			"the checkpoint '%s' was taken on another image than this sandbox's", tag);
		return err_hint(err, "use it in the sandbox that it came from");
	}
	if (check_layers(checkpoint, err))
		return true;
	err_wrap(err, "the checkpoint '%s' is damaged", tag);
	return err_hint(err, "put its files back from a backup, or choose another checkpoint: "
			     "esq checkpoint [NAME] --list");
}

bool checkpoint_check_memory(const struct checkpoint *checkpoint, struct err *err)
{
	return check_files(checkpoint, false, err);
}

static bool require_migrated(const struct checkpoint *checkpoint, struct err *err)
{
	if (is_migrated(checkpoint))
		return true;
	err_set(err, ERR_CONFLICT, "the checkpoint '%s' is still in an earlier esq's format",
		path_name(checkpoint->dir));
	return err_hint(err, "stop the sandbox and try again, which converts it");
}

static char *find_dir(const char *home, const char *tag, struct err *err)
{
	AUTO(free) char *dir = checkpoint_dir(home, tag, err);

	if (!dir || path_exists(dir))
		return take_ptr(&dir);
	err_set(err, ERR_NO_SUCH_CHECKPOINT, "there is no checkpoint '%s'", tag);
	err_hint(err, "see which there are: esq checkpoint [NAME] --list");
	return NULL;
}

struct checkpoint *checkpoint_open(const char *home, const char *tag, struct err *err)
{
	AUTO(checkpoint_close) struct checkpoint *checkpoint = xcalloc(1, sizeof(*checkpoint));

	if (!(checkpoint->dir = find_dir(home, tag, err)) ||
	    !(checkpoint->record =
		      store_read_record(checkpoint->dir, CHECKPOINT_RECORD, FORMAT, err)) ||
	    !layers_list(checkpoint->dir, &checkpoint->layers, err) ||
	    (is_migrated(checkpoint) && !check_disk(checkpoint, home, err)))
		return NULL;
	return take_ptr(&checkpoint);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
	if (!checkpoint)
		return;
	free(checkpoint->dir);
	cJSON_Delete(checkpoint->record);
	strlist_release(&checkpoint->layers);
	free(checkpoint);
}

cJSON *checkpoint_describe(const struct checkpoint *checkpoint)
{
	cJSON *description = cJSON_CreateObject();

	json_add_string(description, "tag", path_name(checkpoint->dir));
	json_add_string(description, "parent", json_string(json_get(checkpoint->record, "parent")));
	json_add_string(description, "createdAt",
			format_time(number_of(checkpoint->record, "createdAtUs") / 1000000).text);
	json_add_int(description, "bytes", number_of(checkpoint->record, "bytes"));
	return description;
}

struct row {
	int64_t created;
	cJSON *description;
};

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return (a->created > b->created) - (a->created < b->created);
}

/* A damaged checkpoint is listed too, so that it can be deleted. */
static struct row read_row(char *dir)
{
	struct err problem;
	AUTO(cJSON_Delete) cJSON *record =
		store_read_record(dir, CHECKPOINT_RECORD, FORMAT, &problem);
	const struct checkpoint checkpoint = { dir, record };
	struct row row = { number_of(checkpoint.record, "createdAtUs"),
			   checkpoint_describe(&checkpoint) };

	if (!record)
		json_add_string(row.description, "problem", problem.message);
	return row;
}

cJSON *checkpoint_list(const char *home, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *current = NULL;

	if (!checkpoint_list_dirs(home, &dirs, err) || !disk_read_position(home, &current, err))
		return NULL;

	AUTO(free) struct row *rows = xcalloc(dirs.count + 1, sizeof(*rows));
	cJSON *list = cJSON_CreateObject();
	cJSON *checkpoints = json_add_array(list, "checkpoints");

	for (size_t i = 0; i < dirs.count; i++)
		rows[i] = read_row(dirs.items[i]);
	qsort(rows, dirs.count, sizeof(*rows), compare_rows);
	for (size_t i = 0; i < dirs.count; i++)
		json_add(checkpoints, NULL, rows[i].description);
	json_add_string(list, "current", current);
	return list;
}

bool checkpoint_fill_disk(const struct checkpoint *checkpoint, const char *dir, struct err *err)
{
	const struct strlist *layers = &checkpoint->layers;
	AUTO(fdlist_close) struct fdlist top = { 0 };
	uint64_t virtual_bytes;

	return require_migrated(checkpoint, err) &&
	       fdlist_open(&top, STRINGS(layers->items[layers->count - 1]), err) &&
	       qcow2_inspect(top.fds[0], &virtual_bytes, err) &&
	       disk_fill(dir, strlist_vector(layers), virtual_bytes, path_name(checkpoint->dir),
			 err) &&
	       disk_copy_reads(checkpoint->dir, dir, err);
}

static bool build_disk(const char *staging, void *checkpoint, struct err *err)
{
	return checkpoint_fill_disk(checkpoint, staging, err);
}

bool checkpoint_revert_disk(const struct checkpoint *checkpoint, const char *home, struct err *err)
{
	AUTO(free) char *dir = disk_dir(home);

	return store_replace(dir, build_disk, (void *)checkpoint, err);
}

static bool write_with_parent(const char *dir, const cJSON *record, const char *parent,
			      struct err *err)
{
	AUTO(cJSON_Delete) cJSON *copy = cJSON_Duplicate(record, true);

	cJSON_DeleteItemFromObjectCaseSensitive(copy, "parent");
	json_add_string(copy, "parent", parent);
	return replace_record(dir, CHECKPOINT_RECORD, copy, err);
}

static bool build_clone(const char *staging, void *context, struct err *err)
{
	const struct checkpoint *checkpoint = context;
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (!store_list(checkpoint->dir, &paths, err))
		return false;
	for (size_t i = 0; i < paths.count; i++) {
		const char *name = path_name(paths.items[i]);
		AUTO(free) char *path = path_join(staging, name);

		if (!streq(name, CHECKPOINT_RECORD) && !store_share_file(paths.items[i], path, err))
			return false;
	}
	return write_with_parent(staging, checkpoint->record, NULL, err);
}

bool checkpoint_clone(const struct checkpoint *checkpoint, const char *to_home, struct err *err)
{
	AUTO(free) char *dir = checkpoint_dir(to_home, path_name(checkpoint->dir), err);

	return dir && store_replace(dir, build_clone, (void *)checkpoint, err) &&
	       checkpoint_revert_disk(checkpoint, to_home, err);
}

static bool is_same_tag(const char *tag, const char *other)
{
	return other && streq(tag, other);
}

static bool pass_children_on(const char *home, const char *tag, const char *parent, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *current = NULL;

	if (!checkpoint_list_dirs(home, &dirs, err) || !disk_read_position(home, &current, err))
		return false;
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO(cJSON_Delete) cJSON *record = store_read_record(
			dirs.items[i], CHECKPOINT_RECORD, FORMAT, &(struct err){ 0 });

		if (is_same_tag(tag, json_string(json_get(record, "parent"))) &&
		    !write_with_parent(dirs.items[i], record, parent, err))
			return false;
	}
	return !is_same_tag(tag, current) || write_position(home, parent, true, err);
}

bool checkpoint_delete(const char *home, const char *tag, struct err *err)
{
	AUTO(free) char *dir = find_dir(home, tag, err);

	if (!dir)
		return false;

	AUTO(cJSON_Delete) cJSON *record =
		store_read_record(dir, CHECKPOINT_RECORD, FORMAT, &(struct err){ 0 });
	struct err failure;

	/* Removal comes first, since it must work on a full disk. Parents only draw the tree. */
	if (!store_remove(dir, true, err))
		return false;
	if (!pass_children_on(home, tag, json_string(json_get(record, "parent")), &failure))
		report_warning("the tree of checkpoints has a gap now: %s", failure.message);
	return true;
}
