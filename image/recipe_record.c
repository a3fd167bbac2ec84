/* The record of the image last prepared from a directory. */
#include "image/recipe.h"

#include "util/files.h"
#include "util/text.h"

#define RECORD_VERSION 1
#define MAX_RECORD (8 * MIB)

/* NULL if the current directory is gone. */
static char *record_path(const struct store *store, const char *directory)
{
	if (!directory)
		return NULL;
	return xasprintf("%s/directories/%s.json", store->state,
			 short_digest(directory, strlen(directory)).text);
}

static void add_base64(cJSON *record, const char *key, const struct buf *content)
{
	AUTO(buf_release) struct buf text = { 0 };

	base64_encode(&text, buf_str(content), content->len);
	json_add_string(record, key, buf_str(&text));
}

static bool read_base64(const cJSON *value, struct buf *content)
{
	const char *text = json_string(value);

	return text && base64_decode(content, text, strlen(text));
}

bool recipe_remember(const struct store *store, const struct recipe *recipe, const char *entry,
		     struct err *err)
{
	AUTO(free) char *directory = getcwd(NULL, 0);
	AUTO(free) char *path = record_path(store, directory);

	if (!path)
		return err_sys(err, errno, "cannot find the current directory");

	AUTO(free) char *parent = path_parent(path);
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", RECORD_VERSION);
	json_add_string(record, "directory", directory);
	json_add_string(record, "entry", entry);
	json_add_string(record, "image", recipe->image);
	json_add_string(record, "arch", recipe->arch ? recipe->arch->name : NULL);
	json_add_strings(record, "packages", strlist_vector(&recipe->packages));
	json_add_string(record, "mirror", recipe->mirror);
	json_add_string(record, "mirrorKeyName", recipe->key_name);
	add_base64(record, "mirrorKey", &recipe->key);
	add_base64(record, "run", &recipe->script);
	json_add_strings(record, "allow", strlist_vector(&recipe->allow));
	if (recipe->init != INIT_AUTO)
		json_add_bool(record, "ownInit", recipe->init == INIT_IMAGE);
	return make_dirs(parent, err) && json_write_file(path, record, err);
}

static bool read_record(const cJSON *record, struct recipe *recipe, char **entry)
{
	const char *arch = json_string(json_get(record, "arch"));
	if (!json_strings(json_get(record, "packages"), &recipe->packages) ||
	    !json_strings(json_get(record, "allow"), &recipe->allow) ||
	    (arch && !(recipe->arch = arch_find(arch))))
		return false;
	recipe->image = json_dup_string(json_get(record, "image"));
	recipe->mirror = json_dup_string(json_get(record, "mirror"));
	recipe->key_name = json_dup_string(json_get(record, "mirrorKeyName"));
	if (cJSON_IsBool(json_get(record, "ownInit")))
		recipe->init = cJSON_IsTrue(json_get(record, "ownInit")) ? INIT_IMAGE : INIT_ESQ;
	*entry = json_dup_string(json_get(record, "entry"));
	return *entry && read_base64(json_get(record, "mirrorKey"), &recipe->key) &&
	       read_base64(json_get(record, "run"), &recipe->script);
}

bool recipe_recall(const struct store *store, struct recipe *recipe, char **entry, struct err *err)
{
	AUTO(free) char *directory = getcwd(NULL, 0);
	AUTO(free) char *path = record_path(store, directory);

	*recipe = (struct recipe){ 0 };
	*entry = NULL;
	if (!path || !path_exists(path))
		return err_set(err, ERR_NOT_FOUND, "no image was prepared from this directory");

	AUTO(cJSON_Delete) cJSON *record = json_read_file(path, MAX_RECORD, err);

	if (record && store_check_version(record, path, RECORD_VERSION, err) &&
	    read_record(record, recipe, entry))
		return true;
	err_set(err, ERR_INVALID, "%s is damaged, or from a later esq", path);
	return err_hint(err, "choose this directory's image again: esq image prepare --image NAME");
}

void recipe_forget(const struct store *store, const char *entry)
{
	AUTO(free) char *dir = path_join(store->state, "directories");
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct err ignored = { 0 };

	store_list(dir, &paths, &ignored);
	for (size_t i = 0; i < paths.count; i++) {
		AUTO(cJSON_Delete) cJSON *record =
			json_read_file(paths.items[i], MAX_RECORD, &ignored);
		const char *recorded = json_string(json_get(record, "entry"));

		if (recorded && streq(recorded, entry))
			unlink(paths.items[i]);
	}
}
