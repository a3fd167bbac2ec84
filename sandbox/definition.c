#include "sandbox/definition.h"

#include "image/store.h"
#include "util/files.h"
#include "util/text.h"

bool definition_exists(const char *home)
{
	AUTO(free) char *path = path_join(home, DEFINITION_FILE);

	return path_exists(path);
}

/* JSON cannot hold a path that is not UTF-8. "bytes" has the directory and options as they are. */
static void add_bytes(cJSON *record, const struct definition *definition)
{
	AUTO(buf_release) struct buf bytes = { 0 };
	AUTO(buf_release) struct buf text = { 0 };

	buf_add(&bytes, definition->directory, strlen(definition->directory) + 1);
	for (size_t i = 0; i < definition->options.count; i++)
		buf_add(&bytes, definition->options.items[i],
			strlen(definition->options.items[i]) + 1);
	if (utf8_valid(bytes.data, bytes.len))
		return;
	base64_encode(&text, bytes.data, bytes.len);
	json_add_string(record, "bytes", text.data);
}

static bool read_bytes(struct definition *definition, const char *text)
{
	AUTO(buf_release) struct buf bytes = { 0 };

	if (!text)
		return true;
	if (!base64_decode(&bytes, text, strlen(text)) || !bytes.len || bytes.data[bytes.len - 1])
		return false;
	free(definition->directory);
	definition->directory = xstrdup(bytes.data);
	strlist_release(&definition->options);
	for (size_t at = strlen(bytes.data) + 1; at < bytes.len; at += strlen(bytes.data + at) + 1)
		strlist_add(&definition->options, bytes.data + at);
	return true;
}

bool definition_read_as(struct definition *definition, const char *home, const char *file,
			struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = store_read_record(home, file, DEFINITION_FORMAT, err);

	if (!record)
		return false;
	definition->directory = json_dup_string(json_get(record, "directory"));
	definition->forked_from = json_dup_string(json_get(record, "forkedFrom"));
	if (cJSON_IsObject(json_get(record, "pins")))
		definition->resolved_paths =
			cJSON_DetachItemFromObjectCaseSensitive(record, "pins");
	json_strings(json_get(record, "setAside"), &definition->set_aside);
	if (definition->directory &&
	    json_strings(json_get(record, "options"), &definition->options) &&
	    read_bytes(definition, json_string(json_get(record, "bytes"))) &&
	    json_int(json_get(record, "createdAt"), 0, JSON_MAX_INT, &definition->created_at))
		return true;
	return err_set(err, ERR_INVALID, "%s/%s is damaged", home, file);
}

bool definition_read(struct definition *definition, const char *home, struct err *err)
{
	return definition_read_as(definition, home, DEFINITION_FILE, err);
}

static bool check_text(const char *text, struct err *err)
{
	return utf8_valid(text, strlen(text)) ||
	       err_set(err, ERR_INVALID, "a sandbox cannot remember %s: it is not UTF-8", text);
}

bool definition_write_as(const struct definition *definition, const char *home, const char *file,
			 struct err *err)
{
	AUTO(free) char *path = path_join(home, file);
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", DEFINITION_FORMAT);
	json_add_int(record, "createdAt", definition->created_at);
	json_add_string(record, "directory", definition->directory);
	json_add_strings(record, "options", strlist_vector(&definition->options));
	json_add_string(record, "forkedFrom", definition->forked_from);
	if (definition->resolved_paths)
		json_add(record, "pins", cJSON_Duplicate(definition->resolved_paths, true));
	if (definition->set_aside.count)
		json_add_strings(record, "setAside", strlist_vector(&definition->set_aside));
	add_bytes(record, definition);
	return json_write_file(path, record, err);
}

static void set_aside(struct definition *definition, const struct strlist *words)
{
	for (size_t i = 0; i < words->count; i++)
		if (skip_prefix(words->items[i], "--mount-cow=") &&
		    !strlist_contains(&definition->options, words->items[i]) &&
		    !strlist_contains(&definition->set_aside, words->items[i]))
			strlist_add(&definition->set_aside, words->items[i]);
}

bool definition_write(const struct definition *definition, const char *home, struct err *err)
{
	AUTO(free) char *options = strlist_join(&definition->options, " ");
	AUTO(definition_release) struct definition old = { 0 };
	struct definition next = *definition;

	next.set_aside = (struct strlist){ 0 };
	definition_read(&old, home, &(struct err){ 0 });
	set_aside(&next, &definition->set_aside);
	set_aside(&next, &old.set_aside);
	set_aside(&next, &old.options);

	bool written = check_text(definition->directory, err) && check_text(options, err) &&
		       definition_write_as(&next, home, DEFINITION_FILE, err);

	strlist_release(&next.set_aside);
	return written;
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
	cJSON_Delete(definition->resolved_paths);
	strlist_release(&definition->options);
	strlist_release(&definition->set_aside);
	*definition = (struct definition){ 0 };
}
