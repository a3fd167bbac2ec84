#include "cmd/options/mounts.h"

#include "util/report.h"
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
			{ "mount", 'v', MOUNT,
			  "As --mount-rw; in run, create and shell, copy-on-write",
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

bool spec_take_mount(struct sandbox_spec *spec, const char *option, const char *text,
		     struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec mount = { 0 };
	struct mount_list *mounts = &spec->grants.mounts;

	if (mounts->count == MOUNTS_MAX) {
		err_set(err, ERR_INVALID, "a sandbox takes %d mounts at most", MOUNTS_MAX);
		return err_hint(err, "mount a directory that holds several of them");
	}
	mount.of_project = !streq(option, "mount-ro");
	if (!mount_words_parse(&words, text, err) ||
	    !mount_spec_resolve(&mount, &words, !mount.of_project,
				spec->grants.preserve_paths == SWITCH_ON, err))
		return false;

	/* With :ro there is no copy. */
	if (streq(option, "mount-cow") && !mount.read_only)
		mount.read_only = mount.copy_on_write = true;
	mount_list_insert(mounts, mounts->count, &mount);
	return true;
}

void note_plain_mounts(const struct args *args, const struct mount_list *mounts)
{
	for (const char *const *text = args_values(args, "mount"); *text; text++) {
		AUTO(mount_words_release) struct mount_words words = { 0 };
		AUTO(free) char *real = mount_words_parse(&words, *text, &(struct err){ 0 })
						? realpath(words.path, NULL)
						: NULL;

		for (size_t i = 0; real && !words.says_ro && i < mounts->count; i++) {
			const struct mount_spec *mount = &mounts->items[i];

			if (!streq(mount->host_path, real))
				continue;
			if (mount->copy_on_write)
				report_note("writes to %s stay in the VM until `esq apply`; with "
					    "--mount-rw they would reach the host",
					    real);
			else if (!mount->read_only && !words.says_rw)
				report_note("writes to %s reach the host; with --mount-cow they "
					    "would stay in the VM",
					    real);
			break;
		}
	}
}

bool spec_take_mounts(struct sandbox_spec *spec, const struct args *args, bool plain_too,
		      struct err *err)
{
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];
		const char *kind = skip_prefix(given->opt->name, "mount");

		if (given->group == &mount_option_group && kind && (*kind || plain_too) &&
		    !spec_take_mount(spec, given->opt->name, given->value, err))
			return false;
	}
	if (plain_too)
		note_plain_mounts(args, &spec->grants.mounts);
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
