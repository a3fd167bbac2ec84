#include "serve/definition.h"

#include "image/store.h"
#include "util/files.h"
#include "util/text.h"

bool definition_exists(const char *home)
{
	AUTO(free) char *path = path_join(home, DEFINITION_FILE);

	return path_exists(path);
}

bool definition_read(struct definition *definition, const char *home, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record =
		store_read_record(home, DEFINITION_FILE, DEFINITION_FORMAT, err);

	if (!record)
		return false;
	definition->directory = json_dup_string(json_get(record, "directory"));
	definition->forked_from = json_dup_string(json_get(record, "forkedFrom"));
	if (cJSON_IsObject(json_get(record, "pins")))
		definition->pins = cJSON_DetachItemFromObjectCaseSensitive(record, "pins");
	if (definition->directory &&
	    json_strings(json_get(record, "options"), &definition->options) &&
	    json_int(json_get(record, "createdAt"), 0, JSON_MAX_INT, &definition->created_at))
		return true;
	return err_set(err, ERR_INVALID, "%s/" DEFINITION_FILE " is damaged", home);
}

static bool check_text(const char *text, struct err *err)
{
	return utf8_valid(text, strlen(text)) ||
	       err_set(err, ERR_INVALID, "a sandbox cannot remember %s: it is not UTF-8", text);
}

bool definition_write(const struct definition *definition, const char *home, struct err *err)
{
	AUTO(free) char *path = path_join(home, DEFINITION_FILE);
	AUTO(free) char *options = strlist_join(&definition->options, " ");
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", DEFINITION_FORMAT);
	json_add_int(record, "createdAt", definition->created_at);
	json_add_string(record, "directory", definition->directory);
	json_add_strings(record, "options", strlist_vector(&definition->options));
	json_add_string(record, "forkedFrom", definition->forked_from);
	if (definition->pins)
		json_add(record, "pins", cJSON_Duplicate(definition->pins, true));
	return check_text(definition->directory, err) && check_text(options, err) &&
	       json_write_file(path, record, err);
}

bool definition_remove(const char *home, struct err *err)
{
	AUTO(free) char *path = path_join(home, DEFINITION_FILE);

	return remove_tree(path, err) && sync_path(home, err);
}

void definition_drop_option(struct definition *definition, const char *word)
{
	struct strlist *options = &definition->options;
	size_t len = strcspn(word, "=");

	for (size_t i = options->count; i-- > 0;)
		if (strcspn(options->items[i], "=") == len &&
		    strncmp(options->items[i], word, len) == 0)
			strlist_remove(options, i);
}

const char *definition_value(const struct definition *definition, const char *option)
{
	for (size_t i = definition->options.count; i-- > 0;) {
		const char *rest = skip_prefix(definition->options.items[i], option);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

void definition_release(struct definition *definition)
{
	free(definition->directory);
	free(definition->forked_from);
	cJSON_Delete(definition->pins);
	strlist_release(&definition->options);
	*definition = (struct definition){ 0 };
}
