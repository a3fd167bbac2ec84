#include "cmd/cli/completion.h"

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

/* Runs the rest of its arguments too. $2 is the command's path, which $words no longer has. */
static const char names_function[] =
	"_esq_names() {\n"
	"\tlocal -a names=(${(f)\"$(" ASK_FOR_NAMES " $1 -- \\\n"
	"\t\t${=2#esq} \"${(@Q)words[2,CURRENT-1]}\" 2>/dev/null)\"})\n"
	"\tlocal failed=1\n"
	"\tcompadd -a names && failed=0\n"
	"\t(( $# > 2 )) && \"${@[3,-1]}\" && failed=0\n"
	"\treturn failed\n"
	"}\n";

/* names is the kind to ask esq for, or NULL. */
static void print_action(const struct completion_node *node, const char *placeholder,
			 enum completion complete, const char *words, const char *names)
{
	const char *files = complete == COMPLETE_FILE        ? "_files"
			    : complete == COMPLETE_DIRECTORY ? "_files -/"
							     : NULL;

	putchar(':');
	print_escaped(placeholder, ":\\");
	if (names)
		printf(":{_esq_names %s \"%s\" %s%s}", names, node->path,
		       files   ? files
		       : words ? "compadd "
			       : "",
		       !files && words ? words : "");
	else if (files)
		printf(":%s", files);
	else if (words)
		printf(":(%s)", words);
	else
		printf(": ");
}

static void print_option(const struct completion_node *node, const struct opt *opt)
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
		print_action(node, opt->value, opt->complete, opt->choices,
			     option_completes_names(opt) ? opt->value : NULL);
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
		print_option(node, node->options[i].opt);
	if (command->subcommands) {
		print_dispatch(node);
	} else if (command->max_operands || command->takes_rest) {
		printf(" \\\n\t\t'*");
		print_action(node, "argument", command->complete, node->words,
			     completes_names(command->operands) ? OPERAND_PLACEHOLDER : NULL);
		putchar('\'');
	}
	puts("\n}\n");
}

void print_zsh_completion(const struct completion_node *nodes)
{
	puts("#compdef esq\n# Made by `esq completion zsh`.\n");
	puts(names_function);
	for (const struct completion_node *node = nodes; node->command; node++)
		print_function(node);
	puts("# Loaded from fpath on the first Tab, or else read at start-up.");
	puts("if [[ $funcstack[1] == _esq ]]; then\n\t_esq \"$@\"\nelse\n\tcompdef _esq esq\nfi");
}
