#include "sandbox/mount_list.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/options.h"

void mount_list_insert(struct mount_list *list, size_t index, const struct mount_spec *mount)
{
	struct mount_spec copy = mount_spec_copy(mount);

	list->items = xreallocarray(list->items, list->count + 1, sizeof(copy));
	memmove(list->items + index + 1, list->items + index,
		(list->count++ - index) * sizeof(copy));
	list->items[index] = copy;
}

void mount_list_put(struct mount_list *list, const struct mount_spec *mount)
{
	struct mount_spec *like = mount_list_find_like(list, mount);
	size_t index = like ? (size_t)(like - list->items) : list->count;

	mount_list_remove(list, like);
	mount_list_insert(list, index, mount);
}

void mount_list_remove(struct mount_list *list, struct mount_spec *mount)
{
	if (!mount)
		return;
	mount_spec_release(mount);
	memmove(mount, mount + 1, (size_t)(list->items + --list->count - mount) * sizeof(*mount));
}

struct mount_spec *mount_list_find(const struct mount_list *list, const char *which)
{
	for (size_t i = 0; i < list->count; i++)
		if (streq(list->items[i].name, which) ||
		    strlist_contains(&list->items[i].targets, which))
			return &list->items[i];
	for (size_t i = 0; i < list->count; i++)
		if (streq(list->items[i].host_path, which))
			return &list->items[i];
	return NULL;
}

struct mount_spec *mount_list_find_like(const struct mount_list *list,
					const struct mount_spec *mount)
{
	for (size_t i = 0; i < list->count; i++) {
		struct mount_spec *own = &list->items[i];

		if (streq(own->host_path, mount->host_path) &&
		    (streq(own->name, mount->name) ||
		     streq(own->targets.items[0], mount->targets.items[0])))
			return own;
	}
	return NULL;
}

bool mount_list_has(const struct mount_list *list, const struct mount_spec *mount)
{
	for (size_t i = 0; i < list->count; i++)
		if (mount_spec_equal(&list->items[i], mount))
			return true;
	return false;
}

bool mount_list_has_copy(const struct mount_list *list, const struct mount_spec *mount)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].copy_on_write && streq(list->items[i].name, mount->name) &&
		    streq(list->items[i].host_path, mount->host_path))
			return true;
	return false;
}

size_t mount_list_count_cow(const struct mount_list *list)
{
	return mount_options_count_cow(&(struct mount_options){ list->items, list->count });
}

const char *mount_mode_name(const struct mount_spec *mount)
{
	if (mount->copy_on_write)
		return "cow";
	return mount->read_only ? "ro" : "rw";
}

cJSON *mount_list_to_json(const struct mount_list *list)
{
	cJSON *array = cJSON_CreateArray();

	for (size_t i = 0; i < list->count; i++) {
		const struct mount_spec *mount = &list->items[i];
		cJSON *object = json_add_object(array, NULL);

		json_add_string(object, "name", mount->name);
		json_add(object, "hostPath", json_from_any_text(mount->host_path));
		json_add(object, "guestPaths", json_from_any_texts(&mount->targets));
		json_add_string(object, "mode", mount_mode_name(mount));
		if (mount->optional)
			json_add_bool(object, "optional", true);
		if (mount->of_project)
			json_add_bool(object, "project", true);
	}
	return array;
}

static bool read_mount(struct mount_spec *mount, const cJSON *object, struct err *err)
{
	AUTO(strlist_release) struct strlist targets = { 0 };
	const char *mode = json_string(json_get(object, "mode"));
	const cJSON *name = json_get(object, "name"), *paths = json_get(object, "guestPaths");
	const cJSON *optional = json_get(object, "optional"),
		    *project = json_get(object, "project");

	if (!cJSON_IsObject(object))
		return err_set(err, ERR_INVALID, "a mount must be an object");

	const char *unknown = json_unknown_key(
		object, STRINGS("name", "hostPath", "guestPaths", "mode", "optional", "project"));

	mount->host_path = json_to_any_text(json_get(object, "hostPath"));
	if (unknown)
		return err_set(err, ERR_INVALID, "a mount has no key %.100s", unknown);
	if (!mount->host_path || *mount->host_path != '/')
		return err_set(err, ERR_INVALID, "hostPath must be an absolute path");
	if (!mode || !(streq(mode, "rw") || streq(mode, "ro") || streq(mode, "cow")))
		return err_set(err, ERR_INVALID, "mode must be rw, ro or cow");
	if ((name && !json_string(name)) || (paths && !json_to_any_texts(paths, &targets)))
		return err_set(err, ERR_INVALID,
			       "name must be a string, and guestPaths an array of them");
	if ((optional && !cJSON_IsBool(optional)) || (project && !cJSON_IsBool(project)))
		return err_set(err, ERR_INVALID, "optional and project must be true or false");
	mount->read_only = !streq(mode, "rw");
	mount->copy_on_write = streq(mode, "cow");
	mount->optional = cJSON_IsTrue(optional);
	mount->of_project = cJSON_IsTrue(project);
	if (mount->optional && mount->copy_on_write)
		return err_set(err, ERR_INVALID, "a copy-on-write mount cannot be optional");
	return mount_spec_place(mount, json_string(name), strlist_vector(&targets), err);
}

bool mount_list_from_json(struct mount_list *list, const cJSON *array, struct err *err)
{
	const cJSON *object;

	if (!cJSON_IsArray(array))
		return err_set(err, ERR_INVALID, "it must be an array");
	cJSON_ArrayForEach(object, array) {
		AUTO(mount_spec_release) struct mount_spec mount = { 0 };

		if (!read_mount(&mount, object, err))
			return err_wrap(err, "item %zu", list->count);
		mount_list_insert(list, list->count, &mount);
	}
	return true;
}

bool mount_list_follow(struct mount_list *list, struct err *err)
{
	for (size_t i = 0; i < list->count; i++)
		if ((!list->items[i].optional || path_exists(list->items[i].host_path)) &&
		    !mount_spec_follow(&list->items[i], err))
			return false;
	return true;
}

void mount_list_release(struct mount_list *list)
{
	while (list->count)
		mount_spec_release(&list->items[--list->count]);
	free(take_ptr(&list->items));
}
