#include "vm/mounts/grants.h"

#include "util/report.h"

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
	return true;
}
