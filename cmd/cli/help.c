#include "cmd/cli/help.h"

#include "cmd/cli/man.h"
#include "util/strlist.h"
#include "util/text.h"

#define PAGE_WIDTH 80
#define MAX_TERM_WIDTH 26

/* Continues from the given column, to which it indents each further line. */
static void print_wrapped(FILE *to, const char *text, int indent)
{
	int column = indent;

	while (*text && *text != '\n') {
		int len = (int)strcspn(text, " \n");

		if (column > indent && column + 1 + len > PAGE_WIDTH)
			column = fprintf(to, "\n%*s", indent, "") - 1;
		column += fprintf(to, "%s%.*s", column > indent ? " " : "", len, text);
		text += len;
		text += strspn(text, " ");
	}
	fputc('\n', to);
}

/* A line that starts with a space is an example, and stays as it is. */
static void print_description(FILE *to, const char *text)
{
	fputc('\n', to);
	while (*text) {
		int len = (int)strcspn(text, "\n");

		if (*text == ' ')
			fprintf(to, "%.*s\n", len, text);
		else
			print_wrapped(to, text, 0);
		text += len + (text[len] == '\n');
	}
}

/* rows holds a term, then its meaning, and so on. Empties it. */
static void print_section(FILE *to, const char *title, struct strlist *rows)
{
	int width = 0;

	for (size_t i = 0; i < rows->count; i += 2)
		if (strlen(rows->items[i]) <= MAX_TERM_WIDTH)
			width = MAX(width, (int)strlen(rows->items[i]));
	fprintf(to, "\n%s:\n", title);
	for (size_t i = 0; i < rows->count; i += 2) {
		if ((int)strlen(rows->items[i]) > width)
			fprintf(to, "  %s\n  %*s  ", rows->items[i], width, "");
		else
			fprintf(to, "  %-*s  ", width, rows->items[i]);
		print_wrapped(to, rows->items[i + 1], width + 4);
	}
	strlist_release(rows);
}

static void print_subcommands(FILE *to, const struct command *command)
{
	struct strlist rows = { 0 };

	for (const struct command *const *child = command->subcommands; *child; child++) {
		const char *alias = (*child)->alias;

		strlist_printf(&rows, "%s%s%s", (*child)->name, alias ? ", " : "",
			       alias ? alias : "");
		strlist_add(&rows, (*child)->summary);
	}
	print_section(to, "Commands", &rows);
}

static void print_options(FILE *to, const struct command *command)
{
	size_t count;
	AUTO(free) struct given_opt *all = command_options(command, &count);
	struct strlist rows = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct opt *opt = all[i].opt;
		const char letter[] = { '-', opt->letter, ',', '\0' };

		strlist_printf(&rows, "%3s --%s%s%s", opt->letter ? letter : "", opt->name,
			       opt->value ? " " : "", opt->value ? opt->value : "");
		strlist_add(&rows, opt->help);
		if (i + 1 == count || all[i + 1].group != all[i].group)
			print_section(to, all[i].group ? all[i].group->title : "Options", &rows);
	}
}

void print_help(FILE *to, const struct command *command, const char *path)
{
	AUTO(free) char *usage =
		xasprintf("%s[OPTION...]%s%s",
			  !command->subcommands ? ""
			  : command->run        ? "[COMMAND] "
						: "COMMAND ",
			  command->operands ? " " : "", command->operands ? command->operands : "");

	print_wrapped(to, command->summary, 0);
	fprintf(to, "\nUsage: %s %s\n", path, usage);
	if (command->alias)
		fprintf(to, "   or: %.*s%s %s\n", (int)(strlen(path) - strlen(command->name)), path,
			command->alias, usage);
	if (command->description)
		print_description(to, command->description);
	if (command->subcommands)
		print_subcommands(to, command);
	print_options(to, command);
	if (command->subcommands)
		fprintf(to, "\nRun `%s COMMAND --help` for more about a command.\n", path);
}

static int help_run(const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(args_release) struct args topic = { 0 };

	if (args_flag(args, "man-pages"))
		return status_of(write_man_pages(args->root, args_value(args, "man-pages"), err));
	strlist_add_all(&words, STRINGS("--help", "--"));
	strlist_add_all(&words, args->operands);
	if (!args_parse(&topic, args->root, strlist_vector(&words), err))
		return -1;
	print_help(stdout, topic.command, topic.path);
	return 0;
}

const struct command cmd_help = {
	.name = "help",
	.operands = "[COMMAND...]",
	.max_operands = ANY_NUMBER,
	.complete = COMPLETE_COMMAND,
	.summary = "Show help for esq or a command",
	.options =
		(const struct opt[]){
			{ "man-pages", 0, "DIR", "Write a manual page for every command there",
			  COMPLETE_DIRECTORY },
			{ 0 },
		},
	.run = help_run,
};
