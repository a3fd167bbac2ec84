#include "cmd/completion.h"

#include <stdio.h>

#include "util/text.h"

/* For use inside single quotes, with a backslash before each of the special characters. */
static void print_escaped(const char *text, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			printf("'\\''");
		else
			printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
	}
}

static void print_function_name(const char *path)
{
	putchar('_');
	for (; *path; path++)
		putchar(*path == ' ' ? '_' : *path);
}

static void print_action(const char *placeholder, enum completion complete, const char *words)
{
	putchar(':');
	print_escaped(placeholder, ":\\");
	if (complete == COMPLETE_FILE)
		printf(":_files");
	else if (complete == COMPLETE_DIRECTORY)
		printf(":_files -/");
	else if (words)
		printf(":(%s)", words);
	else
		printf(": ");
}

static void print_option(const struct opt *opt)
{
	/* The star lets an option repeat. */
	const char *repeats = opt->value ? "*" : "", *equals = opt->value ? "=" : "";

	if (opt->letter)
		printf(" \\\n\t\t%s{-%c%s,--%s%s}'[", opt->value ? "'*'" : "", opt->letter,
		       opt->value ? "+" : "", opt->name, equals);
	else
		printf(" \\\n\t\t'%s--%s%s[", repeats, opt->name, equals);
	print_escaped(opt->help, "[]:\\");
	putchar(']');
	if (opt->value)
		print_action(opt->value, opt->complete, opt->choices);
	putchar('\'');
}

static void print_dispatch(const struct completion_node *node)
{
	const struct command *const *child;

	puts(" \\\n\t\t'1:command:{_describe command children}' '*::argument:->child' && return");
	puts("\t[[ $state == child ]] && case $line[1] in");
	for (child = node->command->subcommands; *child; child++) {
		const char *alias = (*child)->alias;

		printf("\t%s%s%s) ", (*child)->name, alias ? " | " : "", alias ? alias : "");
		print_function_name(node->path);
		printf("_%s ;;\n", (*child)->name);
	}
	printf("\tesac");
}

static void print_children(const struct command *command)
{
	puts("\tlocal curcontext=$curcontext line state state_descr\n\tlocal -A opt_args");
	puts("\tlocal -a children=(");
	for (const struct command *const *child = command->subcommands; *child; child++) {
		printf("\t\t'%s:", (*child)->name);
		print_escaped((*child)->summary, "\\");
		puts("'");
	}
	puts("\t)");
}

static void print_function(const struct completion_node *node)
{
	const struct command *command = node->command;

	print_function_name(node->path);
	puts("() {");
	if (command->subcommands)
		print_children(command);
	printf("\t_arguments -s %s", command->subcommands ? "-C" : "-S");
	for (size_t i = 0; i < node->option_count; i++)
		print_option(node->options[i].opt);
	if (command->subcommands) {
		print_dispatch(node);
	} else if (command->max_operands || command->takes_rest) {
		printf(" \\\n\t\t'*");
		print_action("argument", command->complete, node->words);
		putchar('\'');
	}
	puts("\n}\n");
}

void print_zsh_completion(const struct completion_node *nodes)
{
	puts("#compdef esq\n# Made by `esq completion zsh`.\n");
	for (const struct completion_node *node = nodes; node->command; node++)
		print_function(node);
	puts("# Loaded from fpath on the first Tab, or else read at start-up.");
	puts("if [[ $funcstack[1] == _esq ]]; then\n\t_esq \"$@\"\nelse\n\tcompdef _esq esq\nfi");
}
