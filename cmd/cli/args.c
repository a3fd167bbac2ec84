#include "cmd/cli/command.h"

#include <inttypes.h>

#include "util/strlist.h"
#include "util/text.h"

struct parser {
	struct args *args;
	const char *const *next;
	struct given_opt *known; /* the options of args->command */
	size_t known_count;
	struct err *err;
};

static void enter_command(struct parser *parser, const struct command *command)
{
	struct args *args = parser->args;
	AUTO(free) char *parent = args->path;

	args->command = command;
	args->path = parent ? xasprintf("%s %s", parent, command->name) : xstrdup(command->name);
	free(parser->known);
	parser->known = command_options(command, &parser->known_count);
}

static bool hint_help(const struct parser *parser)
{
	return err_hint(parser->err, "see `%s --help`", parser->args->path);
}

/* Words that esq does not know are often meant for the program that it runs. */
static bool hint_stray_word(const struct parser *parser)
{
	if (!parser->args->command->takes_rest)
		return hint_help(parser);
	return err_hint(parser->err, "a command and its arguments go after `--`; see `%s --help`",
			parser->args->path);
}

static bool enter_subcommand(struct parser *parser, const char *name)
{
	const struct command *parent = parser->args->command;
	const struct command *child = command_child(parent, name);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (child) {
		enter_command(parser, child);
		return true;
	}
	for (const struct command *const *other = parent->subcommands; *other; other++)
		strlist_add_all(&names, STRINGS((*other)->name, (*other)->alias));

	const char *nearest = nearest_word(name, strlist_vector(&names));

	err_set(parser->err, ERR_USAGE, "unknown command '%s'", name);
	if (!nearest)
		return hint_help(parser);
	return err_hint(parser->err, "did you mean `%s %s`?", parser->args->path, nearest);
}

static bool unknown_option(const struct parser *parser, const char *word)
{
	AUTO(free) char *typed = xstrndup(word, strcspn(word, "="));
	AUTO(strlist_release) struct strlist names = { 0 };

	for (size_t i = 0; i < parser->known_count; i++)
		strlist_add(&names, parser->known[i].opt->name);

	const char *nearest = nearest_word(typed + strspn(typed, "-"), strlist_vector(&names));

	err_set(parser->err, ERR_USAGE, "unknown option '%s'", typed);
	if (!nearest)
		return hint_stray_word(parser);
	return err_hint(parser->err, "did you mean --%s?", nearest);
}

/* value is the text attached to the option, or NULL. */
static bool add_option(struct parser *parser, const struct given_opt *known, const char *value)
{
	const struct opt *opt = known->opt;
	struct args *args = parser->args;

	if (!opt->value && value) {
		err_set(parser->err, ERR_USAGE, "--%s takes no value", opt->name);
		return hint_help(parser);
	}
	if (opt->value && !value) {
		if (!*parser->next || streq(*parser->next, "--")) {
			err_set(parser->err, ERR_USAGE, "--%s needs a value", opt->name);
			return err_hint(parser->err, "write --%s %s", opt->name, opt->value);
		}
		value = *parser->next++;
	}
	/* Doubles whenever the count reaches a power of two. */
	if (!(args->given_count & (args->given_count - 1)))
		args->given = xreallocarray(args->given, 2 * args->given_count + 1, sizeof(*known));
	args->given[args->given_count++] = (struct given_opt){ opt, known->group, value };
	return true;
}

static const struct given_opt *find_name(const struct parser *parser, const char *name)
{
	size_t len = strcspn(name, "=");

	for (size_t i = 0; i < parser->known_count; i++) {
		const char *other = parser->known[i].opt->name;

		if (strncmp(other, name, len) == 0 && !other[len])
			return &parser->known[i];
	}
	return NULL;
}

static const struct given_opt *find_letter(const struct parser *parser, char letter)
{
	for (size_t i = 0; i < parser->known_count; i++)
		if (parser->known[i].opt->letter == letter)
			return &parser->known[i];
	return NULL;
}

static bool parse_long(struct parser *parser, const char *word)
{
	const struct given_opt *known = find_name(parser, word + 2);
	const char *equals = strchr(word, '=');

	return known ? add_option(parser, known, equals ? equals + 1 : NULL)
		     : unknown_option(parser, word);
}

static bool parse_letters(struct parser *parser, const char *word)
{
	/* A long name with one dash would read as a letter and a value: -env as -e nv. */
	if (word[2] && find_name(parser, word + 1))
		return unknown_option(parser, word);
	for (const char *letter = word + 1; *letter; letter++) {
		const struct given_opt *known = find_letter(parser, *letter);
		const char *attached = letter + 1;

		if (!known)
			return unknown_option(parser, word);
		if (*attached == '=')
			return add_option(parser, known, attached + 1);
		if (known->opt->value)
			return add_option(parser, known, *attached ? attached : NULL);
		add_option(parser, known, NULL);
	}
	return true;
}

static bool add_operand(struct parser *parser, const char *word)
{
	struct args *args = parser->args;

	if (args->command->subcommands)
		return enter_subcommand(parser, word);
	args->operands[args->operand_count++] = word;
	return true;
}

static bool parse_words(struct parser *parser)
{
	bool options_ended = false;
	bool parsed = true;

	while (parsed && *parser->next) {
		const char *word = *parser->next++;

		if (options_ended || word[0] != '-' || !word[1]) {
			parsed = add_operand(parser, word);
		} else if (word[1] != '-') {
			parsed = parse_letters(parser, word);
		} else if (word[2]) {
			parsed = parse_long(parser, word);
		} else if (parser->args->command->takes_rest) {
			parser->args->rest = parser->next;
			break;
		} else {
			options_ended = true;
		}
	}
	return parsed;
}

static bool check_operands(const struct parser *parser)
{
	const struct args *args = parser->args;
	const struct command *command = args->command;

	if (args->operand_count > command->max_operands) {
		err_set(parser->err, ERR_USAGE, "unexpected argument '%s'",
			args->operands[command->max_operands]);
		return hint_stray_word(parser);
	}
	if (args->operand_count < command->min_operands) {
		err_set(parser->err, ERR_USAGE, "too few arguments");
		return err_hint(parser->err, "usage: %s %s", args->path, command->operands);
	}
	return true;
}

/* The place of the option's values, or of the final NULL if it has none. */
static const char **find_values(const struct args *args, const char *name)
{
	const char **at = args->value_lists;

	while (*at && !streq(*at, name))
		while (*at++)
			continue;
	return *at ? at + 1 : at;
}

static void list_values(struct args *args)
{
	args->value_lists = xcalloc(3 * args->given_count + 1, sizeof(*args->value_lists));
	for (size_t first = 0; first < args->given_count; first++) {
		const char *name = args->given[first].opt->name;
		const char **at = find_values(args, name);

		if (*at || !args->given[first].value)
			continue;
		*at++ = name;
		for (size_t i = first; i < args->given_count; i++)
			if (streq(args->given[i].opt->name, name))
				*at++ = args->given[i].value;
	}
}

bool args_parse(struct args *args, const struct command *root, const char *const *words,
		struct err *err)
{
	struct parser parser = { .args = args, .next = words, .err = err };
	size_t count = 0;

	while (words[count])
		count++;
	*args = (struct args){ .root = root,
			       .operands = xcalloc(count + 1, sizeof(*args->operands)) };
	enter_command(&parser, root);

	bool parsed = parse_words(&parser) && (args_flag(args, "help") || check_operands(&parser));

	free(parser.known);
	list_values(args);
	return parsed && (!root->check || args_flag(args, "help") || root->check(args, err));
}

void args_release(struct args *args)
{
	free(args->path);
	free(args->given);
	free(args->value_lists);
	free(args->operands);
	*args = (struct args){ 0 };
}

static const struct given_opt *last_given(const struct args *args, const char *name)
{
	for (size_t i = args->given_count; i > 0; i--)
		if (streq(args->given[i - 1].opt->name, name))
			return &args->given[i - 1];
	return NULL;
}

bool args_flag(const struct args *args, const char *name)
{
	return last_given(args, name) != NULL;
}

const char *args_value(const struct args *args, const char *name)
{
	const struct given_opt *given = last_given(args, name);

	return given ? given->value : NULL;
}

const char *const *args_values(const struct args *args, const char *name)
{
	return find_values(args, name);
}

bool args_uint(const struct args *args, const char *name, uint64_t min, uint64_t max, uint64_t *out,
	       struct err *err)
{
	const char *text = args_value(args, name);

	if (!text || parse_uint(text, min, max, out))
		return true;
	err_set(err, ERR_INVALID, "invalid --%s '%s'", name, text);
	return err_hint(err, "give a whole number from %" PRIu64 " to %" PRIu64, min, max);
}

bool args_seconds(const struct args *args, const char *name, int64_t *ms, struct err *err)
{
	const char *text = args_value(args, name);

	return !text || parse_seconds(text, ms) ||
	       err_set(err, ERR_INVALID, "--%s takes seconds above 0, such as 30 or 0.5, not '%s'",
		       name, text);
}

const char *args_operand(const struct args *args, size_t index)
{
	return index < args->operand_count ? args->operands[index] : NULL;
}

char *given_opt_word(const struct given_opt *given)
{
	return xasprintf("--%s%s%s", given->opt->name, given->value ? "=" : "",
			 given->value ? given->value : "");
}
