/* The mounts of a spec. Commands start in the first. Zero is empty. */
#ifndef ESQ_SANDBOX_MOUNT_LIST_H
#define ESQ_SANDBOX_MOUNT_LIST_H

#include "util/json.h"
#include "vm/mounts/spec.h"

struct mount_list {
	struct mount_spec *items;
	size_t count;
};

/* Both take a copy. A put replaces any mount that mount_list_find_like finds. */
void mount_list_insert(struct mount_list *list, size_t index, const struct mount_spec *mount);
void mount_list_put(struct mount_list *list, const struct mount_spec *mount);

/* Accepts NULL for the mount. */
void mount_list_remove(struct mount_list *list, struct mount_spec *mount);

/* By name or guest path, or else by host path. */
struct mount_spec *mount_list_find(const struct mount_list *list, const char *which);

/* The same folder, under the same name or at the same guest path. */
struct mount_spec *mount_list_find_like(const struct mount_list *list,
					const struct mount_spec *mount);

bool mount_list_has(const struct mount_list *list, const struct mount_spec *mount);

/* Whether one keeps its changes where that copy-on-write mount does. */
bool mount_list_has_copy(const struct mount_list *list, const struct mount_spec *mount);
size_t mount_list_count_cow(const struct mount_list *list);

/* rw, ro or cow. */
const char *mount_mode_name(const struct mount_spec *mount);

cJSON *mount_list_to_json(const struct mount_list *list);
bool mount_list_from_json(struct mount_list *list, const cJSON *array, struct err *err);

/* For a caller's list: a mount is judged by its real path. An optional one may be missing. */
bool mount_list_follow(struct mount_list *list, struct err *err);

void mount_list_release(struct mount_list *list);
#define auto_mount_list_release mount_list_release

#endif
