/* Exporting. The files of checkpoints never change, so a later one has mostly the same parts. */
#include <sys/stat.h>
#include <time.h>

#include "image/base.h"
#include "image/checkpoint.h"
#include "image/memory.h"
#include "image/pin.h"
#include "image/portable/collect.h"
#include "image/portable/manifest.h"
#include "image/portable/parts.h"
#include "util/fdlist.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

struct sending {
	cJSON *manifest;
	struct fdlist files; /* open from the start, so a deletion cannot spoil the export */
	struct parts parts; /* of all files, in order */
	struct parts distinct;
};

static void sending_release(struct sending *sending)
{
	cJSON_Delete(sending->manifest);
	fdlist_close(&sending->files);
	free(sending->parts.items);
	free(sending->distinct.items);
}
#define auto_sending_release sending_release

static bool add_file(struct sending *sending, const char *kind, const char *path, struct err *err)
{
	struct stat st;

	if (!fdlist_open(&sending->files, STRINGS(path), err))
		return false;

	int fd = sending->files.fds[sending->files.count - 1];
	cJSON *file = json_add_object(json_get(sending->manifest, "files"), NULL);

	if (fstat(fd, &st) < 0)
		return err_sys(err, errno, "cannot read %s", path);
	json_add_string(file, "kind", kind);
	json_add_int(file, "size", st.st_size);
	parts_add_file(&sending->parts, fd, (uint64_t)st.st_size);
	return sending->parts.count <= MANIFEST_MAX_PARTS ||
	       err_set(err, ERR_INVALID, "an export holds %s at most",
		       format_size((uint64_t)MANIFEST_MAX_PARTS * PART_BYTES).text);
}

static bool add_image(struct sending *sending, const char *home, struct err *err)
{
	AUTO(free) char *dir = pinned_image_dir(home);
	AUTO(image_close) struct image *image = pin_open(dir, err);
	bool added = image && add_file(sending, "kernel", image->kernel, err) &&
		     add_file(sending, "initrd", image->initrd, err);

	for (size_t i = 0; added && i < image->layers.count; i++)
		added = add_file(sending, "imageLayer", image->layers.items[i], err);
	if (added)
		json_add(sending->manifest, "image", base_describe(image));
	return added;
}

struct short_text portable_origin(void)
{
	AUTO(free) char *cpu = os_cpu_identity();

	return short_digest(cpu, strlen(cpu));
}

static void add_machine(struct sending *sending, const struct checkpoint *checkpoint)
{
	cJSON *machine = cJSON_Duplicate(json_get(checkpoint->record, "machine"), true);

	/* A checkpoint that was itself imported keeps its origin. */
	if (cJSON_IsObject(machine) && !json_get(machine, PORTABLE_ORIGIN))
		json_add_string(machine, PORTABLE_ORIGIN, portable_origin().text);
	if (machine)
		json_add(sending->manifest, "machine", machine);
}

static bool add_checkpoint(struct sending *sending, const struct portable_export *request,
			   struct err *err)
{
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		checkpoint_open(request->home, request->tag, err);

	if (!checkpoint)
		return false;

	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(free) char *memory = path_join(checkpoint->dir, MEMORY_FILE);
	bool with_memory = !request->disk_only && path_exists(memory);
	const cJSON *files = json_get(checkpoint->record, "files"), *file;

	if (!cJSON_IsObject(files)) {
		err_set(err, ERR_CONFLICT, "the checkpoint '%s' is in an earlier esq's format",
			request->tag);
		return err_hint(err, "stop the sandbox and try again, which converts it");
	}
	if (with_memory && !checkpoint_check_memory(checkpoint, err))
		return false;
	cJSON_ArrayForEach(file, files)
		strlist_add(&names, file->string);
	strlist_sort_unique(&names);
	for (size_t i = 0; i < names.count; i++) {
		const struct file_kind *kind = file_kind_in_checkpoint(names.items[i]);
		AUTO(free) char *path = path_join(checkpoint->dir, names.items[i]);

		if (!kind)
			return err_set(err, ERR_INVALID, "an export has no place for %s", path);
		if ((with_memory || kind->group == OF_DISK) &&
		    !add_file(sending, kind->name, path, err))
			return false;
	}
	if (with_memory)
		add_machine(sending, checkpoint);
	return true;
}

static bool name_part(struct part *part, char *content, void *context, struct err *err)
{
	(void)context;
	return part_read(part, content, err);
}

static void list_parts(struct sending *sending)
{
	const struct part *part = sending->parts.items;
	cJSON *file;

	cJSON_ArrayForEach(file, json_get(sending->manifest, "files")) {
		uint64_t size = manifest_number(file, "size"), data_bytes = 0;
		cJSON *names = json_add_array(file, "parts");

		for (uint64_t offset = 0; offset < size; offset += PART_BYTES, part++) {
			json_add_string(names, NULL, part->data_bytes ? part->name.hex : NULL);
			data_bytes += part->data_bytes;
		}
		json_add_int(file, "dataBytes", (int64_t)data_bytes);
	}
}

/* An import's own check, so that nothing is stored which none would take. */
static bool write_manifest(struct sending *sending, const struct portable_export *request,
			   struct buf *text, struct err *err)
{
	cJSON *manifest = sending->manifest = cJSON_CreateObject();

	json_add_int(manifest, "version", MANIFEST_FORMAT);
	json_add_string(manifest, "createdAt", format_time(time(NULL)).text);
	json_add(manifest, "notes",
		 request->notes ? cJSON_Duplicate(request->notes, true) : cJSON_CreateObject());
	json_add_array(manifest, "files");
	if (!add_image(sending, request->home, err) ||
	    (request->tag && !add_checkpoint(sending, request, err)) ||
	    !parts_work(&sending->parts, NULL, name_part, NULL, err))
		return false;
	if (!json_get(manifest, "machine"))
		json_add_null(manifest, "machine");
	list_parts(sending);
	json_print(text, manifest);

	AUTO(cJSON_Delete) cJSON *checked = manifest_parse(text->data, text->len, err);

	if (!checked)
		return err_wrap(err, "cannot export the checkpoint");
	return text->len <= MANIFEST_MAX_BYTES ||
	       err_set(err, ERR_INVALID, "the export's manifest would be too large");
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct part *)left)->name.hex,
		      ((const struct part *)right)->name.hex);
}

static void find_distinct(struct sending *sending, struct strlist *names)
{
	struct parts *all = &sending->parts, *distinct = &sending->distinct;

	qsort(all->items, all->count, sizeof(*all->items), compare_names);
	distinct->items = xcalloc(all->count + 1, sizeof(*distinct->items));
	for (size_t i = 0; i < all->count; i++) {
		const struct part *part = &all->items[i];

		if (part->data_bytes && (!i || compare_names(part, part - 1))) {
			distinct->items[distinct->count++] = *part;
			strlist_add(names, part->name.hex);
		}
	}
}

static bool send_part(struct part *part, char *content, void *objects, struct err *err)
{
	const struct sha256 name = part->name;
	AUTO(free) char *key = part_key(name.hex);
	bool is_there;

	if (!objects_has(objects, key, &is_there, err))
		return false;
	if (is_there)
		return true;
	if (!part_read(part, content, err))
		return false;
	if (!streq(part->name.hex, name.hex))
		return err_set(err, ERR_CONFLICT, "a checkpoint's file changed during the export");
	return part_store(objects, part, content, err);
}

bool portable_export(struct objects *objects, const struct portable_export *request,
		     struct portable_totals *totals, struct err *err)
{
	AUTO(sending_release) struct sending sending = { 0 };
	AUTO(free) char *key = manifest_key(request->label, err);
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	struct notice claim;

	if (!key || !write_manifest(&sending, request, &text, err))
		return false;
	find_distinct(&sending, &names);

	/* After a failure the claim stays, and keeps what has arrived for the next try. */
	if (!claim_parts(&claim, objects, &names, err) ||
	    !parts_work(&sending.distinct, "comparing and sending", send_part, objects, err) ||
	    !claim_still_holds(&claim, err) || !objects_put(objects, key, text.data, text.len, err))
		return false;
	notice_withdraw(&claim);
	if (totals)
		*totals = parts_total(&sending.distinct);
	return true;
}
