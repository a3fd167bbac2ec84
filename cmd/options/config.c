#include "cmd/options/config.h"

#include <ctype.h>

#include "cmd/options/config_trust.h"
#include "cmd/options/rules.h"
#include "cmd/options/sbx.h"
#include "sandbox/client.h"
#include "sandbox/named.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define MAX_NAME_STEM 40

/* In rising precedence. */
enum layer {
	LAYER_USER,
	LAYER_PROJECT,
	LAYER_NAMED,
	LAYER_COUNT,
};

static struct {
	const char *named_path;
	bool loaded, warned;
	bool host_keys_only; /* during a merge */
	struct err failure;
	struct config_file files[LAYER_COUNT];
	struct strlist words;
	struct args merged;
} config;

static bool read_user_file(struct config_file *file, struct err *err)
{
	const char *chosen = getenv("XDG_CONFIG_HOME");
	AUTO(free) char *folder =
		path_absolute(chosen && *chosen == '/' ? chosen : "~/.config", &(struct err){ 0 });

	if (!folder)
		return true;

	AUTO(free) char *ours = path_join(folder, "esq/config.toml");
	AUTO(free) char *theirs = path_join(folder, "sbx/config.toml");

	return config_file_read(file, STRINGS(ours, theirs), err);
}

static bool read_named_file(struct config_file *file, struct err *err)
{
	return config_file_read(file, STRINGS(config.named_path), err) &&
	       (!config.named_path || file->path ||
		err_set(err, ERR_USAGE, "--config: there is no file %s", config.named_path));
}

static bool load(struct err *err)
{
	if (!config.loaded && read_user_file(&config.files[LAYER_USER], err) &&
	    config_file_read_project(&config.files[LAYER_PROJECT], err) &&
	    read_named_file(&config.files[LAYER_NAMED], err))
		return config.loaded = true;
	if (!config.loaded)
		config.failure = *err;
	config.loaded = true;
	if (config.failure.kind)
		*err = config.failure;
	return !config.failure.kind;
}

void config_ignore_project(void)
{
	load(&(struct err){ 0 });
	config_file_release(&config.files[LAYER_PROJECT]);
}

/* The last file that sets the option, or NULL. */
static const struct config_file *deciding_file(const char *option)
{
	for (size_t layer = LAYER_COUNT; layer--;)
		if (config_file_find(&config.files[layer], option))
			return &config.files[layer];
	return NULL;
}

bool config_project_decides(const char *option)
{
	return deciding_file(option) == &config.files[LAYER_PROJECT];
}

bool config_empties(const char *option)
{
	const struct config_file *file = deciding_file(option);

	return file && !config_file_find(file, option)->values.count;
}

bool config_name(const char **name, struct err *err)
{
	*name = NULL;
	if (!load(err))
		return false;

	const struct config_file *file = deciding_file("name");
	const struct setting *setting = file ? config_file_find(file, "name") : NULL;

	if (!setting)
		return true;
	if (!setting_check(setting, err))
		return setting_blame(file, setting->source, err);

	const char *wanted = setting->values.items[0];

	if (file == &config.files[LAYER_PROJECT] && sandbox_is_foreign(wanted)) {
		err_set(err, ERR_USAGE, "the sandbox '%s' was made in another directory", wanted);
		err_hint(err, "choose another name, or give that one on the command line");
		return setting_blame(file, setting->source, err);
	}
	if (file == &config.files[LAYER_PROJECT] && sandbox_reaches_out(wanted) &&
	    !config_name_is_approved(file)) {
		err_set(err, ERR_USAGE,
			"the sandbox '%s' has a network or secrets, and was not made for this "
			"file; give its name, or approve the file with --trust-config",
			wanted);
		return setting_blame(file, setting->source, err);
	}
	*name = wanted;
	return true;
}

bool config_note_made(const char *name, struct err *err)
{
	const struct config_file *file = &config.files[LAYER_PROJECT];
	const struct setting *setting = config_file_find(file, "name");

	return !setting || !streq(setting->values.items[0], name) || config_approve_name(file, err);
}

const char *directory_sandbox_name(void)
{
	static char *name;
	AUTO(free) char *directory = getcwd(NULL, 0);
	const char *path = directory ? directory : "/";
	struct buf text = { 0 };

	for (const char *at = path_name(path); *at && text.len < MAX_NAME_STEM; at++) {
		if (isalnum((unsigned char)*at))
			buf_add_byte(&text, (unsigned char)tolower(*at));
		if (isalnum((unsigned char)*at) &&
		    (!isalnum((unsigned char)at[1]) || text.len == MAX_NAME_STEM))
			buf_add_byte(&text, '-');
	}
	buf_printf(&text, "%.6s", short_digest(path, strlen(path)).text);
	free(name);
	return name = buf_detach(&text);
}

/* A name counts here only once its sandbox exists, so that a fresh clone still has `esq exec`. */
static const char *existing_sandbox(void)
{
	static bool complained;
	const char *name;
	struct err err = { 0 };

	if (!config_name(&name, &err)) {
		if (!complained)
			report_warning("%s", err.message);
		complained = true;
		return NULL;
	}
	if (!name)
		name = directory_sandbox_name();
	return named_exists(name) ? name : NULL;
}

/* A fault in a file is left for the command that reads it. */
static bool approve_project(struct err *err)
{
	const struct config_file *file = &config.files[LAYER_PROJECT];

	return !load(err) || !file->path || config_approve(file, err);
}

void config_init(const struct args *args)
{
	struct err err;

	config.named_path = args_value(args, "config");
	client_set_name_source(existing_sandbox);
	if (args_flag(args, "trust-config") && !args_flag(args, "help") && !approve_project(&err))
		report_warning("%s", err.message);
}

static bool takes_option(const struct command *command, const char *name)
{
	size_t count;
	AUTO(free) struct given_opt *options = command_options(command, &count);

	while (count && !streq(options[count - 1].opt->name, name))
		count--;
	return count > 0;
}

/* Where this machine keeps its images, how it gets them, and how it runs a VM. */
static bool is_host_key(const char *name)
{
	for (const struct opt *opt = store_option_group.options; opt->name; opt++)
		if (streq(opt->name, name))
			return true;
	return streq(name, "accel") || streq(name, "boot-timeout") ||
	       skip_prefix(name, "upstream-");
}

static bool applies(const struct setting *setting, const struct config_file *file,
		    const struct args *args)
{
	const char *name = setting->opt->name;

	if (!takes_option(args->command, name) || (config.host_keys_only && !is_host_key(name)) ||
	    (streq(name, "image") && args_flag(args, "os")) ||
	    (setting->for_sandboxes && !takes_option(args->command, "project-path")))
		return false;

	/* Or a project could uncover what the user hides everywhere. */
	return streq(name, "hide") || (file == deciding_file(name) && !args_flag(args, name));
}

static bool add_settings(const struct config_file *file, const struct args *args, bool *asks_more,
			 struct err *err)
{
	for (size_t i = 0; !config.warned && i < file->warnings.count; i++)
		report_warning("%s", file->warnings.items[i]);
	for (size_t i = 0; i < file->count; i++) {
		const struct setting *setting = &file->settings[i];

		if (!applies(setting, file, args))
			continue;
		if (!setting_check(setting, err))
			return setting_blame(file, setting->source, err);
		setting_add_words(setting, &config.words);
		if (file == &config.files[LAYER_PROJECT] && setting_needs_approval(file, setting))
			*asks_more = true;
	}
	return true;
}

static bool meets_other_mounts(const struct args *args)
{
	const struct config_file *source = deciding_file("mount");

	if (args_flag(args, "project-path") || args_flag(args, "writable-mounts"))
		return false;
	return args_flag(args, "mount") || (source && source != &config.files[LAYER_PROJECT]);
}

static bool is_set_elsewhere(const struct args *args, const char *option)
{
	return args_flag(args, option) || config_file_find(&config.files[LAYER_USER], option) ||
	       config_file_find(&config.files[LAYER_NAMED], option);
}

static const struct args *merge(const struct args *args, bool *asks_more, struct err *err)
{
	if (!load(err))
		return NULL;
	config.files[LAYER_PROJECT].meets_other_mounts = meets_other_mounts(args);
	config.files[LAYER_PROJECT].meets_hiding = is_set_elsewhere(args, "hide");
	config.files[LAYER_PROJECT].meets_variables =
		takes_option(args->command, "project-path") && is_set_elsewhere(args, "env");
	args_release(&config.merged);
	strlist_release(&config.words);
	for (size_t layer = 0; layer < LAYER_COUNT; layer++)
		if (!add_settings(&config.files[layer], args, asks_more, err))
			return NULL;
	config.warned = true;
	if (!config.words.count)
		return args;
	for (size_t i = 0; i < args->given_count; i++)
		strlist_add_owned(&config.words, given_opt_word(&args->given[i]));
	if (!args->command->takes_rest)
		strlist_add(&config.words, "--");
	strlist_add_all(&config.words, args->operands);
	if (!args_parse(&config.merged, args->command, strlist_vector(&config.words), err))
		return NULL;
	config.merged.rest = args->rest;
	return &config.merged;
}

const struct args *with_config(const struct args *args, struct err *err)
{
	bool asks_more = false;
	const struct args *merged = merge(args, &asks_more, err);

	/* A sandbox's options are known only once it has taken over those of an older one. */
	if (merged && !takes_option(args->command, "project-path") &&
	    !check_option_needs(args, merged, err))
		return NULL;
	if (merged && asks_more &&
	    !config_seek_approval(&config.files[LAYER_PROJECT], args_flag(args, "trust-config"),
				  err))
		return NULL;
	return merged;
}

const struct args *with_host_config(const struct args *args, bool may_ask, struct err *err)
{
	bool asks_more = false;

	config.host_keys_only = true;

	const struct args *merged = may_ask ? with_config(args, err) : merge(args, &asks_more, err);

	config.host_keys_only = false;
	return asks_more && !config_is_approved(&config.files[LAYER_PROJECT]) ? args : merged;
}

const struct args *with_unapproved_config(const struct args *args, struct err *err)
{
	return merge(args, &(bool){ false }, err);
}
