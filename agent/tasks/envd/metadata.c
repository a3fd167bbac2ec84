/* A file's metadata, which is kept in its extended attributes. */
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "agent/tasks/envd/call.h"

#define PREFIX_LEN (sizeof(ENVD_METADATA_PREFIX) - 1)

/* Keeps a record within its limit, on a file system that holds more than ext4 does. */
#define MAX_SHOWN (64 * KIB)

static void list_attributes(const char *path, struct strlist *names)
{
	static char list[XATTR_LIST_MAX];
	ssize_t size = listxattr(path, NULL, 0);

	if (size > 0)
		size = listxattr(path, list, sizeof(list));
	for (const char *name = list; name < list + MAX(size, 0); name += strlen(name) + 1)
		if (strncmp(name, ENVD_METADATA_PREFIX, PREFIX_LEN) == 0)
			strlist_add(names, name);
}

void envd_add_metadata(struct buf *out, const char *path)
{
	static char pair[XATTR_NAME_MAX + 1 + XATTR_SIZE_MAX];
	AUTO(strlist_release) struct strlist names = { 0 };
	size_t end = out->len + MAX_SHOWN;

	list_attributes(path, &names);
	for (size_t i = 0; i < names.count && out->len < end; i++) {
		char *value = stpcpy(pair, names.items[i] + PREFIX_LEN) + 1;
		ssize_t len = getxattr(path, names.items[i], value, XATTR_SIZE_MAX);

		if (len >= 0)
			record_add(out, ENVD_TAG_METADATA, pair, (size_t)(value + len - pair));
	}
}

void envd_set_metadata(const struct envd_call *call, const char *path)
{
	AUTO(strlist_release) struct strlist old = { 0 };
	struct field field;

	list_attributes(path, &old);
	for (size_t i = 0; i < old.count; i++)
		if (removexattr(path, old.items[i]) < 0 && errno != ENODATA)
			envd_fail_to("remove the old metadata of", path);
	for (size_t cursor = 0; record_next(&call->request, &cursor, &field);) {
		size_t key_size = strnlen(field.data, field.size) + 1;

		if (field.tag != ENVD_TAG_METADATA || key_size > field.size)
			continue;

		AUTO(free) char *name = xasprintf(ENVD_METADATA_PREFIX "%s", field.data);

		if (setxattr(path, name, field.data + key_size, field.size - key_size, 0) < 0)
			envd_fail_to("store the metadata of", path);
	}
}
