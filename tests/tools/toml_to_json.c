/*
 * Reads each file as a config file is read, and prints a line of JSON for it: the error as a
 * string, or the root table, in which a scalar is {"": [TYPE, TEXT]}.
 */
#include <stdio.h>

#include "util/files.h"
#include "util/json.h"
#include "util/toml.h"

static cJSON *to_json(const struct toml *value)
{
	static const char *const types[] = { "string", "integer", "float", "boolean" };
	cJSON *json = value->type == TOML_ARRAY ? cJSON_CreateArray() : cJSON_CreateObject();

	if (value->text)
		json_add_strings(json, "", STRINGS(types[value->type], value->text));
	for (const struct toml *child = value->first; child; child = child->next)
		json_add(json, child->key, to_json(child));
	return json;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(buf_release) struct buf line = { 0 };
		AUTO(toml_free) struct toml *root = NULL;
		AUTO(cJSON_Delete) cJSON *holder = cJSON_CreateArray();
		struct err err;

		if (read_text_file(argv[i], MIB, &text, &err))
			root = toml_parse(buf_str(&text), text.len, argv[i], &err);
		json_print(&line, root ? json_add(holder, NULL, to_json(root))
				       : json_add_string(holder, NULL, err.message));
		puts(line.data);
	}
	return 0;
}
