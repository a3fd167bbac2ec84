#include "cmd/lifecycle/create.h"

#include "cmd/coding_agents/guest_setup.h"
#include "cmd/options/config.h"
#include "cmd/options/config_trust.h"
#include "cmd/options/image_files.h"
#include "cmd/options/rules.h"
#include "image/smolvm.h"
#include "sandbox/lifecycle.h"
#include "sandbox/policy_edits.h"
#include "sandbox/spec_change.h"
#include "sandbox/spec_file.h"
#include "sandbox/unapplied.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/exposure.h"

#define UBUNTU_IMAGE "docker.io/library/ubuntu:24.04"
#define FIRST_UID 1000

bool shield_policy(struct sandbox_spec *spec, const char *project, struct err *err)
{
	const char *path = spec->grants.policy_file;

	if (!path || !path_is_within(path, project))
		return true;

	AUTO(free) char *copy = config_copy_policy(path, err);

	spec_set_text(&spec->grants.policy_file, copy);
	return copy;
}

static const char *image_of_os(const char *os)
{
	return streq(os, "ubuntu") ? UBUNTU_IMAGE : os;
}

/* Each attachment reads the config's keys for attaching anew, so only typed ones are kept. */
static bool keep_defaults(struct sandbox_spec *spec, const struct args *args,
			  const struct args *typed, struct err *err)
{
	strlist_add_all(&spec->defaults.env, args_values(args, "env"));
	spec_set_text(&spec->defaults.cwd, args_value(args, "workdir"));
	for (size_t i = 0; i < typed->given_count; i++) {
		const struct given_opt *given = &typed->given[i];

		if (given->group == &attachment_option_group && !streq(given->opt->name, "env") &&
		    !spec_take_option(spec, given, err))
			return false;
	}

	/* By name, so that it outranks the user of an older sandbox or of an image. */
	if (args_flag(typed, "root"))
		spec_set_text(&spec->attach.user, "root");
	return true;
}

static bool read_spec(struct sandbox_spec *spec, const struct creation *creation,
		      const struct args *args, const struct args *typed, struct err *err)
{
	if (!sbx_spec_from_args(spec, args, err))
		return false;
	if (!spec->directory)
		return err_sys(err, ENOENT, "cannot find the current directory");
	if (!spec->image.source && args_value(args, "os")) {
		spec->image.os = xstrdup(args_value(args, "os"));
		spec->image.source = xstrdup(image_of_os(spec->image.os));
	}
	return creation->attaches || keep_defaults(spec, args, typed, err);
}

/* What old has stays, but for the mounts of each kind that is given again. */
static void lay_mounts_over(struct sandbox_spec *old, const struct mount_list *given,
			    bool is_project)
{
	struct mount_list *mounts = &old->grants.mounts;

	for (size_t i = mounts->count; i--;) {
		struct mount_spec *mount = &mounts->items[i];
		bool goes = (is_project && mount->of_project) || mount_list_find_like(given, mount);

		for (size_t j = 0; j < given->count && !mount->optional; j++)
			goes |= given->items[j].of_project == mount->of_project &&
				given->items[j].copy_on_write == mount->copy_on_write;
		if (goes)
			mount_list_remove(mounts, mount);
	}
	for (size_t i = 0; i < given->count; i++)
		mount_list_insert(mounts, is_project ? i : mounts->count, &given->items[i]);
}

/* Only a typed pattern takes the place of others, since the guest may have edited the config. */
static bool merges(const struct creation *creation, const struct spec_field *field)
{
	return field == SPEC_FIELD(grants.allow) ||
	       ((field == SPEC_FIELD(grants.hide) || field == SPEC_FIELD(grants.guest_only)) &&
		!spec_has(&creation->typed_spec, field));
}

/* Makes the spec what base is with it laid over. Takes base. */
static void lay_over(struct sandbox_spec *spec, struct sandbox_spec *base,
		     const struct creation *creation)
{
	const struct args *args = creation->args;

	if (spec->image.source)
		spec_set_text(&base->image.os, NULL);
	for (const struct spec_field *field = spec_fields; field->key; field++) {
		if (!spec_has(spec, field) || field->kind == FIELD_MOUNTS)
			continue;
		if (merges(creation, field))
			spec_merge_field(base, field, base, spec);
		else
			spec_copy_field(base, spec, field);
	}
	for (const char *const *words = args_values(creation->typed, "allow"); *words; words++)
		policy_edits_allow(base, *words);
	if (args_flag(args, "cow-owner"))
		base->grants.cow_owner = spec->grants.cow_owner;
	lay_mounts_over(base, &spec->grants.mounts, has_sbx_mounts(args));
	spec_preserve_paths(base);
	spec_release(spec);
	*spec = *base;
	*base = (struct sandbox_spec){ 0 };
}

static bool lay_over_file(struct sandbox_spec *spec, const struct creation *creation,
			  struct err *err)
{
	const char *path = args_value(creation->typed, "spec");
	AUTO(cJSON_Delete) cJSON *object = json_read_file(path, SPEC_MAX_BYTES, err);
	AUTO(spec_release) struct sandbox_spec base = { 0 };

	if (!object)
		return false;
	cJSON_DeleteItemFromObjectCaseSensitive(object, "record");
	if (!spec_from_json(&base, object, err) || !mount_list_follow(&base.grants.mounts, err))
		return err_wrap(err, "%s", path);
	if (base.directory)
		spec_set_text(&spec->directory, NULL);
	if (base.image.os && !base.image.source)
		base.image.source = xstrdup(image_of_os(base.image.os));
	lay_over(spec, &base, creation);
	return true;
}

/* A fault in a setting that a flag replaces must not stop the command. */
static void read_config_alone(struct creation *creation)
{
	AUTO(args_release) struct args none = { 0 };
	struct err ignored;
	const struct args *args =
		args_parse(&none, creation->typed->command, STRINGS(NULL), &ignored)
			? with_unapproved_config(&none, &ignored)
			: NULL;

	if (args && read_spec(&creation->config_spec, creation, args, &none, &ignored))
		shield_policy(&creation->config_spec, creation->config_spec.directory, &ignored);
}

bool creation_read(struct creation *creation, const struct args *args, struct err *err)
{
	struct sandbox_spec *spec = &creation->spec;
	bool has_file = args_flag(args, "spec");

	if (sandbox_is_foreign(creation->name))
		config_ignore_project();
	creation->typed = args;
	read_config_alone(creation);
	creation->args = has_file ? args : with_config(args, err);
	if (!creation->args ||
	    !sandbox_settings_from_args(&creation->settings, creation->args, NULL, err) ||
	    !read_spec(spec, creation, creation->args, args, err) ||
	    !read_spec(&creation->typed_spec, creation, args, args, err) ||
	    (has_file && !(lay_over_file(spec, creation, err) &&
			   lay_over_file(&creation->typed_spec, creation, err))))
		return false;
	if (args_flag(args, "image"))
		warn_of_options(args, "os", "--image names the image");
	if (!args_flag(creation->args, "mount"))
		warn_of_options(args, "writable-mounts",
				"it is for a --mount that is given with it");
	return (creation->typed_spec.grants.policy_file && !has_sbx_mounts(creation->args)) ||
	       shield_policy(spec, spec->directory, err);
}

void creation_release(struct creation *creation)
{
	spec_release(&creation->spec);
	spec_release(&creation->typed_spec);
	spec_release(&creation->config_spec);
}

static void set_default(char **member, const char *text)
{
	if (!*member)
		spec_set_text(member, text);
}

/* The image that esq picked for the spec's system, or NULL. Any other word is the user's own. */
static const char *own_image(const struct sandbox_spec *spec)
{
	const char *os = spec->image.os;

	return os && (streq(os, "ubuntu") || streq(os, DEBIAN_IMAGE) || streq(os, DEFAULT_IMAGE))
		       ? image_of_os(os)
		       : NULL;
}

/* One of sbx's image folders has its agent already, and says how to run it. */
static bool heed_manifest(struct creation *creation, const char *image, bool *is_sbx_image,
			  struct err *err)
{
	struct sandbox_spec *spec = &creation->spec;
	AUTO(free) char *path = image ? path_join(image, SMOLVM_MANIFEST) : NULL;

	spec_set_text(&spec->attach.launch, creation->typed_spec.attach.launch);
	*is_sbx_image = path && path_exists(path);
	if (!*is_sbx_image)
		return true;

	AUTO(cJSON_Delete) cJSON *manifest = json_read_file(path, MIB, err);
	const cJSON *sbx = json_get(manifest, "sbx");
	const char *agent = json_string(json_get(sbx, "agent")),
		   *chosen = spec->attach.coding_agent;

	if (agent && chosen && !streq(agent, chosen))
		return err_set(err, ERR_USAGE, "%s is an image for %s, not for %s", image, agent,
			       chosen);

	/* A guest may have edited the manifest of an image that is only taken over. */
	if (args_flag(creation->args, "image") || args_flag(creation->args, "os"))
		set_default(&spec->attach.coding_agent, agent);
	set_default(&spec->attach.user, json_string(json_get(sbx, "run_user")));
	set_default(&spec->attach.launch, json_string(json_get(sbx, "launch_command")));
	return manifest;
}

static const struct preset *preset_of(const struct sandbox_spec *spec)
{
	const char *agent = spec->attach.coding_agent;

	return agent ? preset_find(agent, &(struct err){ 0 }) : NULL;
}

void shield_keys(struct strlist *env, const struct sandbox_spec *sandbox)
{
	const struct network_options network = spec_network_options(sandbox);
	const struct preset *preset = network_needs_proxy(&network) ? preset_of(sandbox) : NULL;

	for (size_t i = 0; preset && i < env->count; i++) {
		const struct api_key *key = preset_key(preset, env->items[i]);

		if (!key)
			continue;
		free(env->items[i]);
		env->items[i] = xasprintf("%s=%s", key->variable, key->placeholder);
	}
}

/* Against all that the sandbox will have, which may be more than this command gave. */
static bool check_needs(const struct creation *creation, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(args_release) struct args all = { 0 };
	const struct spec_field *const fields[] = {
		SPEC_FIELD(grants.mounts),       SPEC_FIELD(grants.allow),
		SPEC_FIELD(grants.proxy),        SPEC_FIELD(grants.policy_file),
		SPEC_FIELD(attach.coding_agent), SPEC_FIELD(image.packages),
		SPEC_FIELD(image.script),
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		spec_field_words(&creation->spec, fields[i], &words);
	return args_parse(&all, &keyed_options, strlist_vector(&words), err) &&
	       check_option_needs(creation->typed, &all, err);
}

/* Finds each fault that can be found without a VM, and then the image, preparing it if need be. */
static struct image *check_and_prepare(struct creation *creation, struct err *err)
{
	struct sandbox_spec *spec = &creation->spec;
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;
	bool is_sbx_image;

	if (!heed_manifest(creation, own_image(spec) ? NULL : spec->image.source, &is_sbx_image,
			   err))
		return NULL;
	set_default(&spec->attach.coding_agent, creation->needs_agent ? DEFAULT_AGENT : NULL);

	const char *agent = spec->attach.coding_agent;

	if (agent && !(creation->settings.preset = preset_find(agent, err)))
		return NULL;
	if (agent && !spec->machine.memory_mib)
		spec->machine.memory_mib = AGENT_MEMORY_MIB;
	spec_set_text(&spec->grants.agent_allow, agent ? creation->settings.preset->network : NULL);
	shield_keys(&spec->defaults.env, spec);
	image_files_record(spec);
	if (!agent || is_sbx_image)
		warn_of_options(creation->typed, "install-timeout", "no agent is installed");
	if (!spec_check(spec, err) || !check_needs(creation, err) ||
	    !spec_vm_options(spec, &options, err) || !store_open(&store, &options.store, err))
		return NULL;
	store.own_choice = own_image(spec);
	return preset_image(&store, &options, is_sbx_image ? NULL : creation->settings.preset,
			    creation->settings.install_timeout_ms, err);
}

bool config_empties_field(const struct spec_field *field)
{
	return field->kind == FIELD_LIST && field->changes && option_of_field(field) &&
	       config_empties(option_of_field(field));
}

/* Where the config is silent, it may be about to get what was typed, but for variables' values. */
static void record_config(struct creation *creation)
{
	struct sandbox_spec *spec = &creation->spec;
	AUTO(spec_release) struct sandbox_spec written = spec_copy(spec);
	cJSON *config = cJSON_CreateObject();

	for (size_t i = written.defaults.env.count; i--;)
		if (strchr(written.defaults.env.items[i], '='))
			strlist_remove(&written.defaults.env, i);
	shield_keys(&creation->config_spec.defaults.env, spec);
	for (const struct spec_field *field = spec_fields; field->key; field++) {
		bool gets_typed = !spec_has(&creation->config_spec, field) &&
				  !config_empties_field(field) &&
				  spec_has(&creation->typed_spec, field);
		const struct sandbox_spec *source = gets_typed ? &written : &creation->config_spec;

		if (spec_has(source, field) && field != SPEC_FIELD(directory))
			json_add(config, field->key, spec_get(source, field));
	}
	cJSON_Delete(spec->record.config);
	spec->record.config = config;
}

/* A copy-on-write mount takes its owner at the start, and only the guest knows the user's id. */
static bool correct_cow_owner(struct creation *creation, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(creation->name, err);
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	uint64_t uid;

	if (!client || !set_up_user(client, creation->spec.attach.user, &uid, err))
		return false;
	if (uid == (uint64_t)creation->spec.grants.cow_owner)
		return true;

	AUTO(owner_release) struct owner *owner = stop_and_claim(client, false, err);

	if (!owner || !spec_read(&spec, owner->dir, err))
		return false;
	spec.grants.cow_owner = (int64_t)MIN(uid, INT32_MAX);
	return spec_write(&spec, owner->dir, err) && start_claimed(owner, NULL, err);
}

bool creation_run(struct creation *creation, const struct client *old, struct err *err)
{
	struct sandbox_spec *spec = &creation->spec;
	AUTO(image_close) struct image *image = check_and_prepare(creation, err);
	bool guesses_owner = spec->attach.user && mount_list_count_cow(&spec->grants.mounts) &&
			     !args_flag(creation->args, "cow-owner") &&
			     !creation->typed_spec.grants.cow_owner;

	if (guesses_owner)
		spec->grants.cow_owner = streq(spec->attach.user, "root") ? 0 : FIRST_UID;
	record_config(creation);
	creation->is_made =
		image &&
		(!old || keep_and_remove(old, args_flag(creation->typed, "discard"), err)) &&
		create_named(creation->name, spec, image, err);
	return creation->is_made && config_note_made(creation->name, err) &&
	       (!guesses_owner || correct_cow_owner(creation, err));
}

/* The project's own file has had such a link approved. */
static bool lies_behind_guests_link(const struct creation *creation,
				    const struct mount_list *before, const char *folder)
{
	const struct mount_grants grants = { .specs = before->items, .count = before->count };

	for (size_t i = 0; i < creation->args->given_count; i++) {
		const struct given_opt *given = &creation->args->given[i];
		AUTO(mount_words_release) struct mount_words words = { 0 };

		if (!is_mount_option(given->opt->name) ||
		    config_project_decides(given->opt->name) ||
		    !mount_words_parse(&words, given->value, &(struct err){ 0 }))
			continue;

		AUTO(free) char *real = realpath(words.path, NULL);

		if (real && streq(real, folder) && !streq(real, words.path) &&
		    exposure_of(&grants, words.path) == EXPOSED_TO_WRITE)
			return true;
	}
	return false;
}

static bool has_folder(const struct mount_list *mounts, const char *folder, bool or_parent)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (or_parent ? path_is_within(folder, mounts->items[i].host_path)
			      : streq(folder, mounts->items[i].host_path))
			return true;
	return false;
}

bool creation_approve_mounts(const struct creation *creation, const struct sandbox_spec *before,
			     const struct mount_list *after, struct err *err)
{
	const struct mount_list *mounts = &before->grants.mounts;

	for (size_t i = 0; i < after->count && !args_flag(creation->typed, "trust-config"); i++) {
		const char *folder = after->items[i].host_path, *why;

		if (has_folder(mounts, folder, false) ||
		    has_folder(&creation->typed_spec.grants.mounts, folder, false))
			continue;
		if (before->grants.hide.count && has_folder(mounts, folder, true))
			why = "which may uncover files that the sandbox hides";
		else if (lies_behind_guests_link(creation, mounts, folder))
			why = "through a link that the guest may have made";
		else
			continue;
		err_set(err, ERR_NEEDS_APPROVAL, "the config now mounts %s, %s", folder, why);
		return err_hint(err, "if you want that, add --trust-config");
	}
	return true;
}

bool creation_inherit(struct creation *creation, const struct client *client, struct err *err)
{
	struct sandbox_spec *spec = &creation->spec;
	AUTO(spec_release) struct sandbox_spec old = { 0 };

	if (!spec_read(&old, client->dir, err))
		return err_hint(err, "remove it with `esq rm %s`, then create it", client->name);

	if (old.record.is_imported == SWITCH_ON && !spec->image.source) {
		err_set(err, ERR_USAGE, "'%s' was imported, so esq cannot make its image again",
			client->name);
		return err_hint(err,
				"name an image with --image, or remove it and import it again");
	}

	/* Only the words tell the paths as they were typed, which are preserved too. */
	if (old.grants.preserve_paths == SWITCH_ON) {
		AUTO(spec_release) struct sandbox_spec again = { .grants.preserve_paths =
									 SWITCH_ON };

		if (!sbx_spec_from_args(&again, creation->args, err))
			return false;
		spec_copy_field(spec, &again, SPEC_FIELD(grants.mounts));
	}

	/* An image may be named by a relative path, and only there does its name mean the same. */
	if (!streq(old.directory, spec->directory)) {
		bool gives_own = spec->image.source &&
				 !(old.image.source && streq(spec->image.source, old.image.source));

		if (!gives_own && chdir(old.directory) < 0 && old.image.source &&
		    !own_image(&old)) {
			err_sys(err, errno, "cannot enter %s, where '%s' was made", old.directory,
				client->name);
			return err_hint(err, "use `esq rm` and `esq create`");
		}
		if (!gives_own)
			spec_set_text(&spec->directory, old.directory);
	}
	if (!image_files_approve(&old, spec, args_flag(creation->args, "trust-config"), err) ||
	    !creation_approve_mounts(creation, &old, &spec->grants.mounts, err))
		return false;
	lay_over(spec, &old, creation);
	return true;
}
