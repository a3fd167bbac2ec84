#include "cmd/cli/command.h"

#include <inttypes.h>

#include "cmd/cli/hints.h"
#include "util/text.h"

/* More letters after one dash are more likely a mistyped name. */
#define MAX_CLUSTER 3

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

static bool enter_subcommand(struct parser *parser, const char *name)
{
	const struct command *child = command_child(parser->args->command, name);

	if (child) {
		enter_command(parser, child);
		return true;
	}
	err_set(parser->err, ERR_USAGE, "unknown command '%s'", name);
	return hint_unknown_command(parser->args, name, parser->err);
}

static bool rest_follows(const struct parser *parser)
{
	const char *const *word = parser->next;

	while (*word && !streq(*word, "--"))
		word++;
	return *word;
}

/* letter is the unknown one in a word of single letters, or else 0. */
static bool unknown_option(const struct parser *parser, const char *word, char letter)
{
	const struct args *args = parser->args;
	AUTO(free) char *typed = xstrndup(word, strcspn(word, "="));
	const char alone[] = { '-', letter, '\0' };
	bool is_cluster = letter && strlen(typed) <= MAX_CLUSTER + 1;
	bool may_be_stray =
		args->command->takes_rest && args->operand_count && !rest_follows(parser);

	if (is_cluster && letter != word[1])
		err_set(parser->err, ERR_USAGE, "unknown option '%s' in '%s'", alone, typed);
	else
		err_set(parser->err, ERR_USAGE, "unknown option '%s'", typed);
	if (may_be_stray && args->operand_count > args->command->max_operands)
		return hint_stray_word(args, parser->err);
	return hint_unknown_option(args, is_cluster ? alone : typed, may_be_stray, parser->err);
}

static void insert_given(struct args *args, size_t index, struct given_opt given)
{
	/* Doubles whenever the count reaches a power of two. */
	if (!(args->given_count & (args->given_count - 1)))
		args->given = xreallocarray(args->given, 2 * args->given_count + 1, sizeof(given));
	memmove(&args->given[index + 1], &args->given[index],
		(args->given_count++ - index) * sizeof(given));
	args->given[index] = given;
}

/* value is the text attached to the option, or NULL. */
static bool add_option(struct parser *parser, const struct given_opt *known, const char *value)
{
	const struct opt *opt = known->opt;
	struct args *args = parser->args;

	if (!opt->value && value) {
		err_set(parser->err, ERR_USAGE, "--%s takes no value", opt->name);
		return hint_help(args, parser->err);
	}
	if (opt->value && !value) {
		if (!*parser->next || streq(*parser->next, "--")) {
			err_set(parser->err, ERR_USAGE, "--%s needs a value", opt->name);
			return err_hint(parser->err, "write --%s %s", opt->name, opt->value);
		}
		value = *parser->next++;
	}
	insert_given(args, args->given_count, (struct given_opt){ opt, known->group, value });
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
		     : unknown_option(parser, word, 0);
}

static bool parse_letters(struct parser *parser, const char *word)
{
	/* A long name with one dash would read as a letter and a value: -env as -e nv. */
	if (word[2] && find_name(parser, word + 1))
		return unknown_option(parser, word, 0);
	for (const char *letter = word + 1; *letter; letter++) {
		const struct given_opt *known = find_letter(parser, *letter);
		const char *attached = letter + 1;

		if (!known)
			return unknown_option(parser, word, *letter);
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
		return hint_stray_word(args, parser->err);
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

void args_put_first(struct args *args, const char *name, const char *const *values)
{
	size_t count;
	AUTO(free) struct given_opt *known = command_options(args->command, &count);

	while (!streq(known[count - 1].opt->name, name))
		count--;
	for (size_t i = 0; values[i]; i++) {
		known[count - 1].value = values[i];
		insert_given(args, i, known[count - 1]);
	}
	free(args->value_lists);
	list_values(args);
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
	       err_set(err, ERR_INVALID,
		       "--%s takes a time above 0, such as 30, 0.5, 10m or 2h, not '%s'", name,
		       text);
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
