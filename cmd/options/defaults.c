#include "cmd/options/defaults.h"

#include "cmd/options/config_file.h"
#include "util/text.h"

bool is_default(const char *word)
{
	size_t len = strcspn(word, "=");

	for (const struct opt *opt = default_option_group.options; opt->name; opt++)
		if (strlen(opt->name) + 2 == len && skip_prefix(word + 2, opt->name))
			return true;
	return false;
}

void defaults_keep(struct creation *creation)
{
	struct strlist *words = &creation->definition.options;

	/* Each attachment reads the config's other keys anew. */
	for (const char *const *text = creation->settings.env; *text; text++)
		strlist_printf(words, "--env=%s", *text);
	for (size_t i = 0; i < creation->typed->given_count; i++) {
		AUTO(free) char *word = given_opt_word(&creation->typed->given[i]);

		if (is_default(word) && !skip_prefix(word, "--env="))
			strlist_add(words, word);
	}
	if (!args_flag(creation->typed, "root"))
		return;

	/* As a word, so that it outranks the user of an older definition or of an image. */
	definition_drop_option(&creation->definition, "--run-user");
	strlist_add(words, ROOT_WORD);
}

static bool sets_variable_of(const struct strlist *words, const char *word)
{
	size_t len = strlen("--env=") + strcspn(word + strlen("--env="), "=");

	for (size_t i = 0; i < words->count; i++)
		if (strncmp(words->items[i], word, len) == 0 && strchr("=", words->items[i][len]))
			return true;
	return false;
}

void defaults_add_other_variables(struct strlist *words, const struct definition *sandbox)
{
	for (size_t i = sandbox->options.count; i--;) {
		const char *word = sandbox->options.items[i];

		if (skip_prefix(word, "--env=") && !sets_variable_of(words, word))
			strlist_add(words, word);
	}
}

static bool has_proxy(const struct definition *sandbox)
{
	return !definition_value(sandbox, "--network") || definition_value(sandbox, "--allow") ||
	       definition_value(sandbox, "--proxy-config") ||
	       strlist_contains(&sandbox->options, "--proxy");
}

void defaults_shield_keys(struct strlist *words, const struct definition *sandbox)
{
	const char *agent = has_proxy(sandbox) ? definition_value(sandbox, "--agent") : NULL;
	const struct preset *preset = agent ? preset_find(agent, &(struct err){ 0 }) : NULL;

	for (size_t i = 0; preset && i < words->count; i++) {
		const char *text = skip_prefix(words->items[i], "--env=");
		const struct api_key *key = text ? preset_key(preset, text) : NULL;

		if (!key)
			continue;
		free(words->items[i]);
		words->items[i] = xasprintf("--env=%s=%s", key->variable, key->placeholder);
	}
}

bool defaults_lay_under(struct args *out, struct strlist *words, const struct definition *sandbox,
			const struct args *args, struct err *err)
{
	for (size_t i = 0; i < sandbox->options.count; i++) {
		const char *word = sandbox->options.items[i];

		if (is_default(word) && !skip_prefix(word, "--env="))
			strlist_add(words, word);
	}
	for (size_t i = 0; i < args->given_count; i++)
		if (args->given[i].group == &attachment_option_group ||
		    args->given[i].group == &agent_option_group)
			strlist_add_owned(words, given_opt_word(&args->given[i]));
	return args_parse(out, &keyed_options, strlist_vector(words), err);
}
