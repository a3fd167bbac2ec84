#include "vm/mounts/grants.h"

#include "vm/mounts/git_dir.h"

void mount_grants_add(struct mount_grants *grants, const struct mount_spec *spec)
{
	grants->specs = xreallocarray(grants->specs, grants->count + 1, sizeof(*spec));
	grants->specs[grants->count++] = mount_spec_copy(spec);
}

void mount_grants_release(struct mount_grants *grants)
{
	while (grants->count)
		mount_spec_release(&grants->specs[--grants->count]);
	free(take_ptr(&grants->specs));
	globs_release(&grants->globs);
}

/* Why the git directory cannot be mounted beside the others, or NULL. */
static const char *find_obstacle(const struct mount_grants *grants, const struct mount_spec *git)
{
	for (size_t i = 0; i < grants->count && grants->globs.depend_on_place[GLOB_HIDE]; i++)
		if (mount_spec_holds(&grants->specs[i], git) ||
		    mount_spec_holds(git, &grants->specs[i]))
			return "it overlaps another mount, and a --hide pattern has a slash";
	return grants->count < MOUNTS_MAX ? NULL : "the sandbox has no room for another mount";
}

bool mount_grants_add_git_dir(struct mount_grants *grants, size_t index)
{
	AUTO(mount_spec_release) struct mount_spec git = { 0 };

	if (!git_dir_find(&git, &grants->specs[index]) ||
	    !git_dir_shows(&git, &grants->globs, "HEAD"))
		return false;

	const char *obstacle = find_obstacle(grants, &git);

	if (obstacle) {
		report_warning("git will not work in '%s', since %s cannot be shared: %s",
			       git.work_tree->name, git.host_path, obstacle);
		return false;
	}

	/* What another mount makes read-only stays so. */
	for (size_t i = 0; i < grants->count; i++)
		git.read_only |= !mount_spec_fits(&git, &grants->specs[i], &(struct err){ 0 });
	mount_grants_add(grants, &git);
	return true;
}

void mount_grants_report_git_dirs(const struct mount_grants *grants, size_t from,
				  enum report_level level)
{
	for (size_t i = from; i < grants->count; i++) {
		const struct mount_spec *spec = &grants->specs[i];

		if (!spec->work_tree)
			continue;

		AUTO(free) char *line =
			xasprintf("for git in '%s', the repository %s is shared too, %s",
				  spec->work_tree->name, spec->host_path,
				  spec->copy_on_write ? "copy-on-write"
				  : spec->read_only   ? "read-only"
						      : "with its hooks and settings read-only");

		report_line(level, line);
	}
}

bool add_mount_patterns(struct globs *globs, const char *const *hide, const char *const *guest_only,
			struct err *err)
{
	for (; hide && *hide; hide++)
		if (!globs_add(globs, GLOB_HIDE, *hide, err))
			return false;
	for (; guest_only && *guest_only; guest_only++)
		if (!globs_add(globs, GLOB_GUEST_ONLY, *guest_only, err))
			return false;
	return true;
}

/* An optional mount makes way for any that is not, and for those that were taken before it. */
static bool has_room(const struct mount_spec *spec, const struct mount_options *options,
		     const struct mount_grants *taken, struct err *err)
{
	for (size_t i = 0; i < options->count; i++)
		if (!options->specs[i].optional && !mount_spec_fits(spec, &options->specs[i], err))
			return false;
	for (size_t i = 0; i < taken->count; i++)
		if (!mount_spec_fits(spec, &taken->specs[i], err))
			return false;
	return true;
}

bool mount_grants_read(struct mount_grants *grants, const struct mount_options *options,
		       bool skip_missing, struct err *err)
{
	if (!add_mount_patterns(&grants->globs, options->hide, options->guest_only, err))
		return false;
	for (size_t i = 0; i < options->count; i++) {
		struct mount_spec spec = options->specs[i];

		spec.cow_owner = spec.copy_on_write ? options->cow_owner : 0;
		if (mount_spec_check_place(&spec, err) &&
		    (!spec.optional || has_room(&spec, options, grants, err)))
			mount_grants_add(grants, &spec);
		else if (spec.optional || skip_missing)
			report_warning("%s; going on without it", err->message);
		else
			return false;
	}
	for (size_t i = 0, count = grants->count; i < count; i++)
		mount_grants_add_git_dir(grants, i);
	return true;
}
