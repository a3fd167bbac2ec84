/* What is mounted, and what that lets the guest do to a host file. The guest is not asked. */
#include "vm/mounts/mounts_private.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/exposure.h"
#include "vm/mounts/host.h"

static const char *mode_of(const struct mount_spec *spec)
{
	return spec->read_only && !spec->copy_on_write ? "ro" : "rw";
}

static void describe_git_dir(cJSON *mount, const struct share *git)
{
	if (!git)
		return;

	cJSON *object = json_add_object(mount, "gitDirectory");

	json_add_string(object, "hostPath", git->spec.host_path);
	json_add_string(object, "guestPath", git->spec.targets.items[0]);
	json_add_string(object, "mode", mode_of(&git->spec));
}

void mounts_describe(struct mounts *mounts, cJSON *array)
{
	AUTO(leave) struct mounts *entered = enter(mounts);
	const struct fs *fs = entered->port.fs;

	for (size_t i = 0; i < fs->share_count; i++) {
		const struct mount_spec *spec = &fs->shares[i]->spec;

		if (spec->work_tree)
			continue;

		cJSON *mount = json_add_object(array, NULL);

		json_add_string(mount, "name", spec->name);
		json_add_string(mount, "hostPath", spec->host_path);
		json_add_string(mount, "guestPath", spec->targets.items[0]);
		json_add_string(mount, "mode", mode_of(spec));
		if (spec->copy_on_write)
			json_add_bool(mount, "copyOnWrite", true);
		json_add_strings(mount, "preservedPaths", strlist_vector(&spec->targets) + 1);
		describe_git_dir(mount, fs_git_share(fs, fs->shares[i]));
	}
}

bool mounts_any_within(struct mounts *mounts, const char *guest_dir)
{
	AUTO(leave) struct mounts *entered = enter(mounts);
	const struct fs *fs = entered->port.fs;

	for (size_t i = 0; i < fs->share_count; i++) {
		const struct strlist *targets = &fs->shares[i]->spec.targets;

		/* A git directory lies beside the hub, which every boot leaves alone. */
		for (size_t j = 0; j < targets->count && !fs->shares[i]->spec.work_tree; j++)
			if (path_is_within(targets->items[j], guest_dir))
				return true;
	}
	return false;
}

void mounts_copy_grants(struct mounts *mounts, struct mount_grants *grants)
{
	AUTO(leave) struct mounts *entered = enter(mounts);
	const struct fs *fs = entered->port.fs;

	for (size_t i = 0; i < fs->share_count; i++)
		mount_grants_add(grants, &fs->shares[i]->spec);
	globs_add_all(&grants->globs, &fs->globs, &(struct err){ 0 });
}

bool mounts_can_write(struct mounts *mounts, const char *real_path)
{
	AUTO(leave) struct mounts *entered = enter(mounts);
	const struct fs *fs = entered->port.fs;

	for (size_t i = 0; i < fs->share_count; i++)
		if (!fs->shares[i]->spec.read_only &&
		    mount_shows(&fs->shares[i]->spec, &fs->globs, real_path))
			return true;
	return false;
}

struct share *mounts_find_share(const struct fs *fs, const char *which)
{
	for (size_t i = 0; i < fs->share_count; i++)
		if (streq(fs->shares[i]->spec.name, which) ||
		    strlist_contains(&fs->shares[i]->spec.targets, which))
			return fs->shares[i];
	for (size_t i = 0; i < fs->share_count; i++)
		if (streq(fs->shares[i]->spec.host_path, which))
			return fs->shares[i];
	return NULL;
}

int mounts_lend(struct mounts *mounts, const char *name, struct mount_spec *spec,
		struct globs *globs, struct err *err)
{
	AUTO(leave) struct mounts *entered = enter(mounts);
	const struct share *share = mounts_find_share(entered->port.fs, name);
	AUTO(close) int fd = share ? host_open_dir(share->root_fd, ".") : -1;

	if (fd < 0) {
		err_set(err, ERR_NOT_FOUND, "the folder of the mount '%s' is gone", name);
		return -1;
	}
	spec->name = xstrdup(share->spec.name);
	spec->host_path = xstrdup(share->spec.host_path);

	const struct share *git = fs_git_share(entered->port.fs, share);

	spec->own_git_dir = git ? xstrdup(git->spec.own_git_dir) : NULL;
	if (!globs_add_all(globs, &entered->port.fs->globs, err))
		return -1;
	if (!host_stat(fd, PNPM_STORE, &(struct host_stat){ 0 }))
		globs_add(globs, GLOB_GUEST_ONLY, "/" PNPM_STORE, &(struct err){ 0 });
	return take_fd(&fd);
}

struct reads *mounts_reads(struct mounts *mounts)
{
	return mounts->port.fs->reads;
}
