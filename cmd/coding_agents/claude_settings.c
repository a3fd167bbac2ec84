#include "cmd/coding_agents/claude_settings.h"

#include "util/files.h"
#include "util/text.h"

#define MAX_SETTINGS (2 * MIB)

/* Removes every --settings, and returns the last one's value or NULL. The caller frees it. */
static char *take_own_settings(struct strlist *argv)
{
	char *last = NULL;

	for (size_t i = 1; i < argv->count && !streq(argv->items[i], "--");) {
		const char *value = skip_prefix(argv->items[i], "--settings=");

		if (streq(argv->items[i], "--settings") && i + 1 < argv->count) {
			strlist_remove(argv, i);
			value = argv->items[i];
		}
		if (!value) {
			i++;
			continue;
		}
		free(last);
		last = xstrdup(value);
		strlist_remove(argv, i);
	}
	return last;
}

/* In a rule such as Read(/secret), the path starts in the folder of the file that has the rule. */
static void anchor_rules(cJSON *rules, const char *folder)
{
	for (int i = 0; cJSON_IsArray(rules) && i < cJSON_GetArraySize(rules); i++) {
		const char *rule = json_string(cJSON_GetArrayItem(rules, i));
		const char *path = rule ? strstr(rule, "(/") : NULL;

		if (!path || path != strchr(rule, '(') || path[2] == '/' ||
		    skip_prefix(rule, "Bash"))
			continue;

		AUTO(free) char *anchored =
			xasprintf("%.*s(/%s%s", (int)(path - rule), rule, folder, path + 1);

		cJSON_ReplaceItemInArray(rules, i, cJSON_CreateString(anchored));
	}
}

static cJSON *read_own_settings(const char *given, struct err *err)
{
	bool is_text = given[strspn(given, " \t\r\n")] == '{';
	AUTO(free) char *path = path_absolute(is_text ? "settings" : given, err);
	AUTO(cJSON_Delete) cJSON *settings = !path     ? NULL
					     : is_text ? json_parse(given, strlen(given), err)
						       : json_read_file(path, MAX_SETTINGS, err);
	cJSON *rules;

	if (!cJSON_IsObject(settings)) {
		if (settings)
			err_set(err, ERR_INVALID, "it is not a JSON object");
		err_wrap(err, "cannot read your --settings");
		return NULL;
	}

	AUTO(free) char *folder = path_parent(path);

	cJSON_ArrayForEach(rules, json_get(settings, "permissions"))
		anchor_rules(rules, folder);
	return take_ptr(&settings);
}

static void merge(cJSON *into, const cJSON *from)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, from) {
		cJSON *present = item->string ? json_get(into, item->string) : NULL;

		if ((cJSON_IsObject(item) && cJSON_IsObject(present)) ||
		    (cJSON_IsArray(item) && cJSON_IsArray(present))) {
			merge(present, item);
			continue;
		}
		cJSON_Delete(cJSON_DetachItemViaPointer(into, present));
		json_add(into, item->string, cJSON_Duplicate(item, true));
	}
}

bool claude_pass_settings(struct launch *launch, const struct target *target, const cJSON *ours,
			  struct err *err)
{
	AUTO(free) char *given = take_own_settings(&launch->argv);
	AUTO(cJSON_Delete) cJSON *all =
		given ? read_own_settings(given, err) : cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };

	if (!all)
		return false;
	merge(all, ours);
	json_print(&text, all);

	AUTO(free) char *value =
		given ? launch_file(target, "json", &text, err) : xstrdup(text.data);

	if (value)
		launch_insert(launch, 1, STRINGS("--settings", value));
	return value;
}
