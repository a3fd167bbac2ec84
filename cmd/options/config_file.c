#include "cmd/options/config_file.h"

#include <sys/stat.h>

#include "cmd/options/sbx.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/spec.h"
#include "vm/net/ports/spec.h"
#include "vm/net/proxy/allow.h"

const struct command keyed_options = {
	.name = "esq",
	.groups = (const struct opt_group *const[]){ SANDBOX_OPTION_GROUPS, NULL },
};

static bool is_one_of(const char *word, const char *const *words)
{
	while (*words && !streq(*words, word))
		words++;
	return *words;
}

static char *respell(const char *text, char from, char to)
{
	char *copy = xstrdup(text);

	for (char *at = copy; (at = strchr(at, from));)
		*at = to;
	return copy;
}

char *config_key(const struct opt *opt)
{
	return respell(opt->name, '-', '_');
}

/* A switch's opposite is its key set to false. No approval would cover an env file's content. */
static bool has_key(const struct opt *opt)
{
	return !skip_prefix(opt->name, "no-") &&
	       !is_one_of(opt->name, STRINGS("keep-running", "root", "env-file"));
}

static const struct opt *find_option(const char *name)
{
	for (const struct opt_group *const *group = keyed_options.groups; *group; group++)
		for (const struct opt *opt = (*group)->options; opt->name; opt++)
			if (streq(opt->name, name))
				return opt;
	return NULL;
}

const struct opt *config_option(const char *key)
{
	AUTO(free) char *name = respell(key, '_', '-');
	const struct opt *opt = find_option(streq(name, "port-forwards") ? "publish" : name);

	return opt && has_key(opt) ? opt : NULL;
}

bool config_takes_list(const struct opt *opt)
{
	return skip_prefix(opt->name, "mount") ||
	       is_one_of(opt->name, STRINGS("packages", "allow", "publish", "guest-port", "hide",
					    "guest-only", "env", "sha256", "parent"));
}

bool setting_blame(const struct config_file *file, const struct toml *source, struct err *err)
{
	err->kind = ERR_USAGE;
	return err_wrap(err, "%s:%u: %s", file->path, source->line, source->key);
}

static void warn_of_key(struct config_file *file, const struct toml *source)
{
	AUTO(strlist_release) struct strlist keys = { 0 };

	for (const struct opt_group *const *group = keyed_options.groups; *group; group++)
		for (const struct opt *opt = (*group)->options; opt->name; opt++)
			if (has_key(opt))
				strlist_add_owned(&keys, config_key(opt));
	strlist_add(&keys, "port_forwards");

	const char *nearest =
		nearest_word(source->key, source->type == TOML_TABLE ? STRINGS("esq", "sbx")
								     : strlist_vector(&keys));
	AUTO(free) char *guess = nearest ? xasprintf("; did you mean '%s'?", nearest) : NULL;

	strlist_printf(&file->warnings, "%s:%u: unknown key '%s'%s", file->path, source->line,
		       source->key, guess ? guess : "");
}

static bool add_value(struct setting *setting, const struct toml *value, struct err *err)
{
	const struct opt *opt = setting->opt;

	if (!opt->value && value->type != TOML_BOOLEAN)
		return err_set(err, ERR_INVALID, "it takes true or false, without quotes");
	if (opt->value && (!value->text || value->type == TOML_BOOLEAN))
		return err_set(err, ERR_INVALID, "it takes %s: %s",
			       config_takes_list(opt) ? "one or a list of these" : "one value",
			       opt->value);

	/* No shell has seen these. */
	char *text = opt->complete && skip_prefix(value->text, "~/")
			     ? path_absolute(value->text, err)
			     : xstrdup(value->text);

	if (text)
		strlist_add_owned(&setting->values, text);
	return text;
}

static bool add_setting(struct config_file *file, const struct toml *source, struct err *err)
{
	const struct opt *opt = config_option(source->key);

	if (streq(source->key, "backend"))
		return (source->text && streq(source->text, "qemu")) ||
		       err_set(err, ERR_INVALID, "the only one is \"qemu\"");
	if (!opt) {
		warn_of_key(file, source);
		return true;
	}

	const struct setting *earlier = config_file_find(file, opt->name);

	if (earlier)
		return err_set(err, ERR_INVALID, "it was already set on line %u",
			       earlier->source->line);
	file->settings = xreallocarray(file->settings, file->count + 1, sizeof(*file->settings));

	struct setting *setting = &file->settings[file->count++];

	*setting = (struct setting){ source, opt };
	setting->for_sandboxes = is_one_of(opt->name, STRINGS("mount", "env", "workdir")) ||
				 skip_prefix(source->key, "port");
	if (source->type != TOML_ARRAY || !config_takes_list(opt))
		return add_value(setting, source, err);
	for (const struct toml *item = source->first; item; item = item->next)
		if (!add_value(setting, item, err))
			return false;
	return true;
}

static bool is_our_table(const struct toml *value)
{
	return value->type == TOML_TABLE && value->depth == 1 &&
	       is_one_of(value->key, STRINGS("esq", "sbx"));
}

static bool add_table(struct config_file *file, const struct toml *table, struct err *err)
{
	for (const struct toml *value = table->first; value; value = value->next) {
		if (!is_our_table(value) && !add_setting(file, value, err))
			return setting_blame(file, value, err);
		if (is_our_table(value) && !add_table(file, value, err))
			return false;
	}
	return true;
}

const struct toml *config_file_table(const struct config_file *file)
{
	for (const struct toml *value = file->root->first; value; value = value->next)
		if (is_our_table(value) && value->origin == TOML_HEADER)
			return value;
	return file->root;
}

bool config_file_read(struct config_file *file, const char *const *paths, struct err *err)
{
	struct stat st;

	while (*paths && stat(*paths, &st) < 0)
		paths++;
	if (!*paths)
		return true;
	file->path = xstrdup(*paths);

	/* A guest could leave a pipe there, which would never answer. */
	if (!S_ISREG(st.st_mode))
		return err_set(err, ERR_USAGE, "cannot read %s: it is not a regular file", *paths);
	if (read_text_file(file->path, CONFIG_MAX_BYTES, &file->text, err) &&
	    (file->root = toml_parse(buf_str(&file->text), file->text.len, file->path, err)))
		return add_table(file, file->root, err);
	err->kind = ERR_USAGE;
	return false;
}

bool config_file_read_project(struct config_file *file, struct err *err)
{
	return config_file_read(file, STRINGS(PROJECT_CONFIG, ".sbx.toml"), err);
}

void config_file_release(struct config_file *file)
{
	for (size_t i = 0; i < file->count; i++)
		strlist_release(&file->settings[i].values);
	free(file->settings);
	free(file->path);
	buf_release(&file->text);
	toml_free(file->root);
	strlist_release(&file->warnings);
	*file = (struct config_file){ 0 };
}

const struct setting *config_file_find(const struct config_file *file, const char *option)
{
	for (size_t i = 0; i < file->count; i++)
		if (streq(file->settings[i].opt->name, option))
			return &file->settings[i];
	return NULL;
}

void setting_add_words(const struct setting *setting, struct strlist *words)
{
	const char *name = setting->opt->name;
	AUTO(free) char *opposite =
		streq(name, "stop-on-exit") ? xstrdup("keep-running") : xasprintf("no-%s", name);

	for (size_t i = 0; i < setting->values.count; i++) {
		const char *value = setting->values.items[i];

		if (setting->opt->value)
			strlist_printf(words, "--%s=%s", name, value);
		else if (streq(value, "true"))
			strlist_printf(words, "--%s", name);
		else if (find_option(opposite))
			strlist_printf(words, "--%s", opposite);
	}
}

static bool check_mount(const char *text, struct err *err)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };

	return mount_words_parse(&words, text, err) &&
	       mount_spec_resolve(&spec, &words, false, false, err);
}

static bool check_allowed(const char *text, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *policy = cJSON_CreateObject();

	json_add_array(policy, "allow");
	return allow_add(policy, text, err);
}

static bool check_packages(const char *text, struct err *err)
{
	AUTO(recipe_release) struct recipe recipe = { 0 };

	return recipe_from_options(&recipe, NULL, &(struct recipe_options){ STRINGS(text) }, err);
}

/* What reading the options leaves for a VM's start, when the line would no longer be known. */
static bool check_value(const struct opt *opt, const char *text, struct err *err)
{
	struct port_spec port;

	if (is_mount_option(opt->name))
		return check_mount(text, err);
	if (streq(opt->name, "allow"))
		return check_allowed(text, err);
	if (streq(opt->name, "packages"))
		return check_packages(text, err);
	if (streq(opt->name, "publish"))
		return port_spec_publish(text, &port, err);
	if (streq(opt->name, "guest-port"))
		return port_spec_guest(text, &port, err);
	return opt->complete != COMPLETE_FILE || access(text, R_OK) == 0 ||
	       err_sys(err, errno, "cannot read %s", text);
}

bool setting_check(const struct setting *setting, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(args_release) struct args args = { 0 };
	struct sandbox_settings settings;
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	if (!setting->opt->value)
		return true;
	for (size_t i = 0; i < setting->values.count; i++)
		if (!check_value(setting->opt, setting->values.items[i], err))
			return false;
	setting_add_words(setting, &words);
	return args_parse(&args, &keyed_options, strlist_vector(&words), err) &&
	       vm_options_from_args(&options, &spec, &args, err) &&
	       sandbox_settings_from_args(&settings, &args, NULL, err);
}
