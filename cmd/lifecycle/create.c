#include "cmd/lifecycle/create.h"

#include <inttypes.h>

#include "cmd/coding_agents/guest_setup.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/unapplied.h"
#include "cmd/options/config.h"
#include "cmd/options/config_trust.h"
#include "cmd/options/defaults.h"
#include "cmd/options/resolved_paths.h"
#include "cmd/options/rules.h"
#include "image/pin.h"
#include "image/smolvm.h"
#include "sandbox/named.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/grants.h"
#include "vm/history.h"

#define UBUNTU_IMAGE "docker.io/library/ubuntu:24.04"
#define FIRST_UID 1000

/* Each start reads the policy again, so one in the project would be the guest's to widen. */
static bool shield_policy(struct creation *creation, const struct args *typed, struct err *err)
{
	const char *path = args_value(creation->args, "proxy-config");
	AUTO(free) char *absolute = path ? path_absolute(path, err) : NULL;

	if (!absolute || !path_is_within(absolute, creation->definition.directory) ||
	    (args_flag(typed, "proxy-config") && !has_sbx_mounts(creation->args)))
		return absolute || !path;

	AUTO(free) char *copy = config_copy_policy(path, err);

	if (!copy)
		return false;
	definition_drop_option(&creation->definition, "--proxy-config");
	strlist_printf(&creation->definition.options, "--proxy-config=%s", copy);
	return true;
}

static const char *image_of_os(const char *os)
{
	return streq(os, "ubuntu") ? UBUNTU_IMAGE : os;
}

bool creation_read(struct creation *creation, const struct args *args, struct err *err)
{
	if (sandbox_is_foreign(creation->name))
		config_ignore_project();
	creation->typed = args;
	creation->args = with_config(args, err);
	if (!creation->args ||
	    !sandbox_settings_from_args(&creation->settings, creation->args, err) ||
	    !sandbox_definition(&creation->definition, creation->args, err))
		return false;

	const char *os = args_value(creation->args, "os");

	if (os && !args_flag(creation->args, "image"))
		strlist_printf(&creation->definition.options, "--image=%s", image_of_os(os));
	if (!creation->attaches)
		defaults_keep(creation);
	if (args_flag(args, "image"))
		warn_of_options(args, "os", "--image names the image");
	if (!args_flag(creation->args, "mount"))
		warn_of_options(args, "writable-mounts",
				"it is for a --mount that is given with it");
	return shield_policy(creation, args, err);
}

void creation_release(struct creation *creation)
{
	definition_release(&creation->definition);
}

static void add_default(struct definition *definition, const char *option, const char *value)
{
	if (value && !definition_value(definition, option))
		strlist_printf(&definition->options, "%s=%s", option, value);
}

/* The image that esq picked for --os, or NULL. The option is stored, for `esq recreate`. */
static const char *keep_os(struct creation *creation)
{
	bool names_image = args_flag(creation->args, "image");

	if (names_image || args_flag(creation->args, "os"))
		definition_drop_option(&creation->definition, "--os");
	if (!names_image)
		add_default(&creation->definition, "--os", args_value(creation->args, "os"));

	const char *os = definition_value(&creation->definition, "--os");

	/* Any other word is the user's own name for an image. */
	if (os && (streq(os, "ubuntu") || streq(os, DEBIAN_IMAGE) || streq(os, DEFAULT_IMAGE)))
		return image_of_os(os);
	return NULL;
}

/* One of sbx's image folders has its agent already, and says how to run it. */
static bool heed_manifest(struct creation *creation, const char *image, bool *is_sbx_image,
			  struct err *err)
{
	struct definition *definition = &creation->definition;
	AUTO(free) char *path = image ? path_join(image, SMOLVM_MANIFEST) : NULL;

	definition_drop_option(definition, "--launch");
	*is_sbx_image = path && path_exists(path);
	if (!*is_sbx_image)
		return true;

	AUTO(cJSON_Delete) cJSON *manifest = json_read_file(path, MIB, err);
	const cJSON *sbx = json_get(manifest, "sbx");
	const char *agent = json_string(json_get(sbx, "agent"));
	const char *chosen = definition_value(definition, "--agent");

	if (agent && chosen && !streq(agent, chosen))
		return err_set(err, ERR_USAGE, "%s is an image for %s, not for %s", image, agent,
			       chosen);

	/* A guest may have edited the manifest of an image that is only taken over. */
	if (args_flag(creation->args, "image") || args_flag(creation->args, "os"))
		add_default(definition, "--agent", agent);
	add_default(definition, "--run-user", json_string(json_get(sbx, "run_user")));
	add_default(definition, "--launch", json_string(json_get(sbx, "launch_command")));
	return manifest;
}

static bool check_definition(const struct definition *definition, struct args *args,
			     struct vm_options *options, struct err *err)
{
	return definition_to_options(definition, args, options, err) &&
	       check_mount_links(&options->mounts, err) && sandbox_check_options(options, err);
}

/* Finds each fault that can be found without a VM, and then the image, preparing it if need be. */
static struct image *check_and_prepare(struct creation *creation, bool replaces, struct err *err)
{
	struct definition *definition = &creation->definition;
	AUTO(definition_release) struct definition checked = { 0 };
	AUTO(args_release) struct args args = { 0 };
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;
	const char *os_image = keep_os(creation);
	const char *named = os_image ? NULL : definition_value(definition, "--image");
	bool is_sbx_image;

	if (!heed_manifest(creation, named, &is_sbx_image, err))
		return NULL;
	add_default(definition, "--agent", creation->needs_agent ? DEFAULT_AGENT : NULL);

	const char *agent = definition_value(definition, "--agent");

	if (agent && !(creation->settings.preset = preset_find(agent, err)))
		return NULL;
	add_default(definition, "--memory", agent ? AGENT_MEMORY : NULL);
	defaults_shield_keys(&definition->options, definition);

	/* The sandbox that is to go may hold those very ports. */
	strlist_add_all(&checked.options, strlist_vector(&definition->options));
	checked.resolved_paths = cJSON_Duplicate(definition->resolved_paths, true);
	if (replaces)
		definition_drop_option(&checked, "--publish");
	if (!agent || is_sbx_image)
		warn_of_options(creation->typed, "install-timeout", "no agent is installed");
	if (!check_definition(&checked, &args, &options, err) ||
	    !check_option_needs(creation->typed, &args, err) ||
	    !store_open(&store, &options.store, err))
		return NULL;
	store.own_choice = os_image;
	return preset_image(&store, &options, is_sbx_image ? NULL : creation->settings.preset,
			    creation->settings.install_timeout_ms, err);
}

static bool create(const char *name, const struct definition *definition, const struct image *image,
		   struct err *err)
{
	AUTO(owner_release) struct owner *owner = named_claim_new(name, err);
	AUTO(free) char *pin = owner ? pinned_image_dir(owner->dir) : NULL;

	if (!owner)
		return false;
	if (pin_create(image, pin, err) && definition_write(definition, owner->dir, err) &&
	    start_claimed(owner, NULL, err))
		return true;
	named_remove(owner, &(struct err){ 0 });
	return false;
}

static void set_cow_owner(struct definition *definition, uint64_t uid)
{
	definition_drop_option(definition, "--cow-owner");
	strlist_printf(&definition->options, "--cow-owner=%" PRIu64, uid);
}

static uint64_t guess_uid(const struct definition *definition)
{
	return strlist_contains(&definition->options, ROOT_WORD) ? 0 : FIRST_UID;
}

/* A copy-on-write mount takes its owner at the start, and only the guest knows the user's id. */
static bool correct_cow_owner(struct creation *creation, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(creation->name, err);
	const char *user = definition_value(&creation->definition, "--run-user");
	uint64_t uid;

	if (!client || !set_up_user(client, user, &uid, err))
		return false;
	if (uid == guess_uid(&creation->definition))
		return true;

	AUTO(owner_release) struct owner *owner = stop_and_claim(client, false, err);

	set_cow_owner(&creation->definition, uid);
	return owner && definition_write(&creation->definition, owner->dir, err) &&
	       start_claimed(owner, NULL, err);
}

bool creation_run(struct creation *creation, const struct client *old, struct err *err)
{
	struct definition *definition = &creation->definition;
	AUTO(image_close) struct image *image = check_and_prepare(creation, old != NULL, err);
	bool guesses_owner = definition_value(definition, "--run-user") &&
			     definition_value(definition, "--mount-cow") &&
			     !args_flag(creation->args, "cow-owner");

	if (guesses_owner)
		set_cow_owner(definition, guess_uid(definition));
	creation->is_made = image && (!old || keep_and_remove(creation->typed, old, err)) &&
			    create(creation->name, definition, image, err);
	return creation->is_made && config_note_made(creation->name, err) &&
	       (!guesses_owner || correct_cow_owner(creation, err));
}

/* The words take the place of the old ones of their names. A project stays the first mount. */
static void lay_over(struct definition *old, const struct strlist *words, bool new_mounts)
{
	struct strlist all = { 0 };

	for (size_t i = 0; i < words->count; i++)
		definition_drop_option(old, words->items[i]);
	if (new_mounts) {
		definition_drop_option(old, "--mount-rw");
		definition_drop_option(old, "--mount-cow");
	}
	strlist_add_all(&all, strlist_vector(new_mounts ? words : &old->options));
	strlist_add_all(&all, strlist_vector(new_mounts ? &old->options : words));
	strlist_release(&old->options);
	old->options = all;
}

bool creation_inherit(struct creation *creation, const struct client *client, struct err *err)
{
	struct definition *definition = &creation->definition;
	AUTO(definition_release) struct definition old = { 0 };
	bool adds_nothing = true;

	if (!definition_read(&old, client->dir, err))
		return err_hint(err, "remove it with `esq rm %s`, then create it", client->name);
	for (size_t i = 0; i < definition->options.count; i++)
		adds_nothing &= strlist_contains(&old.options, definition->options.items[i]);
	if (adds_nothing && chdir(old.directory) == 0) {
		free(definition->directory);
		definition->directory = xstrdup(old.directory);
	}
	if (old.options.count && !streq(old.directory, definition->directory)) {
		err_set(err, ERR_CONFLICT, "the options of '%s' were given in %s", client->name,
			old.directory);
		return err_hint(err, "run this there, or use `esq rm` and `esq create`");
	}
	lay_over(&old, &definition->options, has_sbx_mounts(creation->args));
	if (!resolved_paths_inherit(definition, &old, args_flag(creation->args, "trust-config"),
				    err))
		return false;
	strlist_release(&definition->options);
	strlist_add_all(&definition->options, strlist_vector(&old.options));
	return true;
}

static bool is_refreshed(const struct creation *creation, const char *word)
{
	return skip_prefix(word, "--publish=") || skip_prefix(word, "--proxy-config=") ||
	       is_default(word) ||
	       (has_sbx_mounts(creation->args) && skip_prefix(word, "--mount-"));
}

static void warn_of_dropped_copies(const struct definition *existing, const struct strlist *words)
{
	for (size_t i = 0; i < existing->options.count; i++) {
		const char *word = existing->options.items[i];

		if (skip_prefix(word, "--mount-cow=") && !strlist_contains(words, word))
			report_warning(
				"%s is left out now; its unapplied changes come back with it, "
				"and `esq rm` keeps them, but `esq diff` does not show them now",
				word);
	}
}

static bool rewrite(struct definition *existing, const struct creation *creation, const char *dir,
		    struct err *err)
{
	const struct strlist *wanted = &creation->definition.options;
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(args_release) struct args args = { 0 };
	struct vm_options options;

	for (size_t i = 0; i < wanted->count; i++)
		if (is_refreshed(creation, wanted->items[i]))
			strlist_add(&words, wanted->items[i]);
	if (!words.count)
		return true;
	if (has_sbx_mounts(creation->args))
		warn_of_dropped_copies(existing, &words);
	defaults_add_other_variables(&words, existing);
	lay_over(existing, &words, has_sbx_mounts(creation->args));
	return check_definition(existing, &args, &options, err) &&
	       definition_write(existing, dir, err);
}

/* A word that is typed again takes back an unmount or an edit. One of the config's does not. */
static bool give_again(const struct definition *existing, const struct creation *creation,
		       const char *dir, struct err *err)
{
	AUTO(definition_release) struct definition typed = { 0 };
	AUTO(strlist_release) struct strlist folders = { 0 };

	if (!sandbox_definition(&typed, creation->typed, err))
		return false;
	for (size_t i = 0; i < typed.options.count; i++) {
		AUTO(mount_words_release) struct mount_words words = { 0 };
		const char *word = typed.options.items[i];
		char *folder = NULL;

		if (skip_prefix(word, "--mount-") && strlist_contains(&existing->options, word) &&
		    mount_words_parse(&words, strchr(word, '=') + 1, err))
			folder = realpath(words.path, NULL);
		if (folder)
			strlist_add_owned(&folders, folder);
	}
	return grants_give_again(dir, &folders, args_flag(creation->typed, "proxy-config"), err);
}

/* A running sandbox keeps the value that a variable had at its start. */
static bool is_passed_on(const struct creation *creation, const char *word)
{
	const char *name = skip_prefix(word, "--env=");

	for (const char *const *typed = args_values(creation->typed, "env"); name && *typed;
	     typed++)
		if (streq(*typed, name) && !strchr(name, '='))
			return true;
	return false;
}

/* An attachment takes any user, and the config's needs no warning. */
static bool asks_for_other_user(const struct creation *creation, const struct definition *existing,
				const char *word)
{
	return !creation->attaches &&
	       (args_flag(creation->typed, "run-user") || args_flag(creation->typed, "root")) &&
	       (definition_value(existing, "--run-user") || !streq(word, ROOT_WORD));
}

bool creation_refresh(struct creation *creation, const struct client *client, struct err *err)
{
	struct strlist *wanted = &creation->definition.options;
	AUTO(definition_release) struct definition existing = { 0 };
	AUTO(owner_release) struct owner *owner = NULL;

	if (!claim_if_stopped(client, &owner, err) || !definition_read(&existing, client->dir, err))
		return false;

	bool is_here = streq(existing.directory, creation->definition.directory);

	defaults_shield_keys(wanted, &existing);
	warn_of_options(creation->typed, "install-timeout", "the sandbox exists");
	if (owner && is_here &&
	    !(rewrite(&existing, creation, client->dir, err) &&
	      give_again(&existing, creation, client->dir, err)))
		return false;
	for (size_t i = 0; i < wanted->count; i++) {
		const char *whole = wanted->items[i], *variable = skip_prefix(whole, "--env=");

		if ((strlist_contains(&existing.options, whole) &&
		     (owner || !is_passed_on(creation, whole))) ||
		    (skip_prefix(whole, "--run-user=") &&
		     !asks_for_other_user(creation, &existing, whole)))
			continue;

		/* A variable's value may be a secret. */
		AUTO(free) char *word =
			variable ? xasprintf("--env=%.*s", (int)strcspn(variable, "="), variable)
				 : xstrdup(whole);

		if (is_here && is_refreshed(creation, word))
			report_warning("'%s' is running, so %s has no effect; stop it first",
				       client->name, word);
		else
			report_warning(
				"'%s' exists, so %s has no effect; `esq recreate` applies it",
				client->name, word);
	}
	return true;
}
