#include "cmd/options/definition.h"

#include <time.h>

#include "cmd/coding_agents/presets.h"
#include "cmd/options/resolved_paths.h"
#include "serve/codex/connection.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/spec.h"

#define MAX_PROCESSES_LIMIT 256

const struct opt_group server_option_group = {
	.title = "Server",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "max-processes", 0, "N", "Run at most N commands at once (default 16)" },
			{ "codex-pty", 0, NULL, "Let Codex start commands in terminals" },
			{ 0 },
		},
};

const struct opt_group default_option_group = {
	.options =
		(const struct opt[]){
			{ "env", 0, "KEY[=VALUE]" },
			{ "git-config" },
			{ "no-git-config" },
			{ "auth-port" },
			{ "no-auth-port" },
			{ "auth-host-port", 0, "N" },
			{ "auth-guest-port", 0, "N" },
			{ "stop-on-exit" },
			{ "keep-running" },
			{ 0 },
		},
};

static const struct command stored_options = {
	.name = "esq create",
	.options = (const struct opt[]){ { "agent", 0, "AGENT" },
					 { "os", 0, "OS" },
					 { "run-user", 0, "USER" },
					 { "launch", 0, "COMMAND" },
					 { 0 } },
	.groups = (const struct opt_group *const[]){ DEFINITION_OPTION_GROUPS,
						     &default_option_group, NULL },
};

static bool is_kept(const struct given_opt *given)
{
	for (const struct opt_group *const *group = stored_options.groups; *group; group++)
		if (given->group == *group)
			return true;
	return false;
}

/* With :ro there is no copy, and a stored --mount-cow always has one. */
static char *word_to_keep(const struct given_opt *given)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };

	if (streq(given->opt->name, "mount-cow") &&
	    mount_words_parse(&words, given->value, &(struct err){ 0 }) && words.says_ro)
		return xasprintf("--mount-ro=%s", given->value);
	return given_opt_word(given);
}

bool definition_from_args(struct definition *definition, const struct args *args, struct err *err)
{
	definition->created_at = time(NULL);
	definition->directory = getcwd(NULL, 0);
	if (!definition->directory)
		return err_sys(err, errno, "cannot find the current directory");
	for (size_t i = 0; i < args->given_count; i++)
		if (is_kept(&args->given[i]))
			strlist_add_owned(&definition->options, word_to_keep(&args->given[i]));
	resolved_paths_record(definition);
	return true;
}

bool server_options_from_args(struct vm_options *options, const struct args *args, struct err *err)
{
	if (!vm_options_from_args(options, args, err))
		return false;

	uint64_t max_processes = options->max_processes;

	if (!args_uint(args, "max-processes", 1, MAX_PROCESSES_LIMIT, &max_processes, err))
		return false;
	options->max_processes = (unsigned)max_processes;
	if (args_flag(args, "codex-pty"))
		codex_allow_terminals();
	return true;
}

/* Any --network takes the place of what the agent would be allowed. */
static bool add_agent_needs(struct vm_options *options, const struct args *args, struct err *err)
{
	const char *agent = args_flag(args, "network") ? NULL : args_value(args, "agent");
	const struct preset *preset = agent ? preset_find(agent, err) : NULL;

	options->network.agent_needs = preset ? preset->network : NULL;
	return preset || !agent;
}

bool definition_to_options(const struct definition *definition, struct args *args,
			   struct vm_options *options, struct err *err)
{
	if (!args_parse(args, &stored_options, strlist_vector(&definition->options), err) ||
	    !server_options_from_args(options, args, err))
		return false;
	options->env = args_values(args, "env");
	resolved_paths_apply(definition, args, &options->mounts);
	return add_agent_needs(options, args, err);
}

static char *folder_option(const struct definition *definition, const char *option)
{
	const char *value = definition_value(definition, option);

	if (!value || !definition->directory)
		return NULL;
	return strchr("/~", *value) ? xstrdup(value) : path_join(definition->directory, value);
}

bool definition_open_store(const struct definition *definition, struct store *store,
			   struct err *err)
{
	AUTO(free) char *cache_dir = folder_option(definition, "--cache-dir");
	AUTO(free) char *wheel_dir = folder_option(definition, "--wheel-dir");
	const struct store_options options = { cache_dir,
					       definition_value(definition, "--index-url"),
					       wheel_dir };

	return store_open(store, &options, err);
}

/* A path that does not lead anywhere is left for the start to report. */
static bool check_stays_in(const struct mount_request *mount, const struct mount_request *writable,
			   struct err *err)
{
	AUTO(mount_words_release) struct mount_words inner = { 0 };
	AUTO(mount_words_release) struct mount_words outer = { 0 };

	if (!mount_words_parse(&inner, mount->text, err) ||
	    !mount_words_parse(&outer, writable->text, err))
		return false;

	const char *followed = mount->resolved ? mount->resolved : inner.path;
	AUTO(free) char *path = path_collapse(followed);
	AUTO(free) char *place = realpath(followed, NULL);
	AUTO(free) char *shared_path = path_collapse(outer.path);
	AUTO(free) char *shared =
		realpath(writable->resolved ? writable->resolved : outer.path, NULL);

	if (outer.says_ro || !place || !shared || path_is_within(place, shared) ||
	    !(path_is_within(path, shared) || path_is_within(path, shared_path)))
		return true;
	err_set(err, ERR_INVALID,
		"cannot mount %s: it leads to %s through a link that the guest can change", path,
		place);
	return err_hint(err, "remove the link, or mount that directory by its real path");
}

bool check_mount_links(const struct mount_options *mounts, struct err *err)
{
	const struct mount_request *all = mounts->requests;

	for (size_t outer = 0; outer < mounts->count; outer++)
		for (size_t i = 0; all[outer].mode == MOUNT_READ_WRITE && i < mounts->count; i++)
			if (!check_stays_in(&all[i], &all[outer], err))
				return false;
	return true;
}
