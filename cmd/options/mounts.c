#include "cmd/options/mounts.h"

#include "util/text.h"

#define MOUNT "[NAME=]PATH[:GUEST][:ro]"

const struct opt_group mount_option_group = {
	.title = "Mounts",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "mount-rw", 0, MOUNT,
			  "Share a directory, at /mnt/NAME or GUEST; repeatable",
			  COMPLETE_DIRECTORY },
			{ "mount-ro", 0, MOUNT, "The same, read-only", COMPLETE_DIRECTORY },
			{ "mount-cow", 0, MOUNT, "The same, but changes wait for esq apply",
			  COMPLETE_DIRECTORY },
			{ "cow-owner", 0, "UID", "Let this guest user write to --mount-cow too" },
			{ "mount", 'v', MOUNT, "As --mount-rw; in run, create and shell, as in sbx",
			  COMPLETE_DIRECTORY },
			{ "preserve-paths", 0, NULL, "Show each mount at its host path too" },
			{ 0 },
		},
};

const struct opt_group mount_pattern_option_group = {
	.title = "In every mount",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "hide", 0, "GLOB", "Keep matching files from the guest; repeatable" },
			{ "guest-only", 0, "GLOB",
			  "Keep matching directories on the guest's own disk; repeatable" },
			{ 0 },
		},
};

bool mount_options_add(struct mount_options *options, const char *text, enum mount_mode mode,
		       struct err *err)
{
	if (options->count == MOUNTS_MAX) {
		err_set(err, ERR_INVALID, "a sandbox takes %d mounts at most", MOUNTS_MAX);
		return err_hint(err, "mount a directory that holds several of them");
	}
	options->requests[options->count++] = (struct mount_request){ text, mode };
	return true;
}

static bool add_pattern(const char **patterns, const struct given_opt *given, struct err *err)
{
	size_t count = 0;

	while (patterns[count])
		count++;
	if (count == MOUNT_PATTERNS_MAX)
		return err_set(err, ERR_INVALID, "--%s can be given %d times at most",
			       given->opt->name, MOUNT_PATTERNS_MAX);
	patterns[count] = given->value;
	return true;
}

static bool set_cow_owner(struct mount_options *options, const char *text, struct err *err)
{
	uint64_t uid;

	if (!parse_uint(text, 0, INT32_MAX, &uid)) {
		err_set(err, ERR_USAGE, "--cow-owner takes a user's number, not '%s'", text);
		return err_hint(err, "a guest's first user is 1000");
	}
	options->cow_owner = (uint32_t)uid;
	return true;
}

static enum mount_mode mode_of(const char *option)
{
	if (streq(option, "mount-cow"))
		return MOUNT_COPY_ON_WRITE;
	return streq(option, "mount-ro") ? MOUNT_READ_ONLY : MOUNT_READ_WRITE;
}

static bool take_option(struct mount_options *options, const struct given_opt *given,
			struct err *err)
{
	const char *name = given->opt->name;

	if (given->group == &mount_pattern_option_group)
		return add_pattern(streq(name, "hide") ? options->hide : options->guest_only, given,
				   err);
	if (given->group != &mount_option_group)
		return true;
	if (streq(name, "cow-owner"))
		return set_cow_owner(options, given->value, err);
	if (given->value)
		return mount_options_add(options, given->value, mode_of(name), err);
	options->preserve_paths = true;
	return true;
}

bool mount_options_from_args(struct mount_options *options, const struct args *args,
			     struct err *err)
{
	for (size_t i = 0; i < args->given_count; i++)
		if (!take_option(options, &args->given[i], err))
			return false;
	return true;
}

bool add_path_field(cJSON *request, const char *key, const char *path, struct err *err)
{
	json_add_string(request, key, path);
	if (utf8_valid(path, strlen(path)))
		return true;
	err_set(err, ERR_INVALID, "cannot pass %s to a running sandbox: it is not UTF-8", path);
	return err_hint(err, "give a directory above it; the names inside may be any bytes");
}
