#include "serve/client/path_map.h"

#include "util/files.h"
#include "util/text.h"

/* The length of the directory that a value names, if the path lies in it; else 0. */
static size_t depth_within(const cJSON *value, const char *path)
{
	const char *dir = json_string(value);

	return dir && dir[0] == '/' && path_is_within(path, dir) ? strlen(dir) : 0;
}

const cJSON *mount_preserving(const cJSON *mounts, const char *host_path)
{
	const cJSON *mount, *alias, *best = NULL;
	size_t best_depth = 0;

	cJSON_ArrayForEach(mount, mounts) {
		const cJSON *aliases = json_get(mount, "preservedPaths");
		const char *host = json_string(json_get(mount, "hostPath"));
		const char *guest = json_string(json_get(mount, "guestPath"));
		size_t depth = host && guest && streq(host, guest)
				       ? depth_within(json_get(mount, "hostPath"), host_path)
				       : 0;

		cJSON_ArrayForEach(alias, aliases)
			depth = MAX(depth, depth_within(alias, host_path));
		if (depth > best_depth) {
			best_depth = depth;
			best = mount;
		}
	}
	return best;
}

char *guest_path_for(const cJSON *mounts, const char *host_path)
{
	const char *best = NULL;
	const cJSON *mount;
	size_t best_depth = 0;

	if (mount_preserving(mounts, host_path))
		return xstrdup(host_path);
	cJSON_ArrayForEach(mount, mounts) {
		const char *guest = json_string(json_get(mount, "guestPath"));
		size_t depth = depth_within(json_get(mount, "hostPath"), host_path);

		if (guest && depth > best_depth) {
			best_depth = depth;
			best = guest;
		}
	}

	/* The root's name is its slash. */
	return best ? xasprintf("%s%s", best, host_path + (best_depth > 1 ? best_depth : 0)) : NULL;
}
