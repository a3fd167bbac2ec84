#include "cmd/cli/completion.h"

#include <stdio.h>

static void print_description(const char *text)
{
	printf(" -d '");
	for (; *text; text++)
		printf("%s%c", *text == '\'' || *text == '\\' ? "\\" : "", *text);
	puts("'");
}

static void print_start(const struct completion_node *node)
{
	printf("complete -c esq -n '__esq_in %s'", node->path);
}

static void print_offer(enum completion complete, const char *words)
{
	if (complete == COMPLETE_FILE)
		printf(" -F");
	else if (complete == COMPLETE_DIRECTORY)
		printf(" -f -a '(__fish_complete_directories)'");
	else if (words)
		printf(" -f -a '%s'", words);
	else
		printf(" -f");
}

static void print_names_rule(const struct completion_node *node, const struct opt *opt)
{
	print_start(node);
	if (opt)
		printf(" -l %s -r", opt->name);
	if (opt && opt->letter)
		printf(" -s %c", opt->letter);
	printf(" -f -a '(__esq_names %s)'\n", opt ? opt->value : OPERAND_PLACEHOLDER);
}

static void print_rules(const struct completion_node *node)
{
	const struct command *command = node->command;

	for (const struct command *const *child = command->subcommands; child && *child; child++) {
		print_start(node);
		printf(" -a %s", (*child)->name);
		print_description((*child)->summary);
	}
	if (!command->subcommands && (command->complete || node->words)) {
		print_start(node);
		print_offer(command->complete, node->words);
		putchar('\n');
	}
	if (completes_names(command->operands))
		print_names_rule(node, NULL);
	for (size_t i = 0; i < node->option_count; i++) {
		const struct opt *opt = node->options[i].opt;

		print_start(node);
		printf(" -l %s", opt->name);
		if (opt->letter)
			printf(" -s %c", opt->letter);
		if (opt->value) {
			printf(" -r");
			print_offer(opt->complete, opt->choices);
		}
		print_description(opt->help);
		if (opt->value && option_completes_names(opt))
			print_names_rule(node, opt);
	}
}

void print_fish_completion(const struct completion_node *nodes)
{
	puts("# Made by `esq completion fish`.\n\n"
	     "function __esq_names\n"
	     "\t" ASK_FOR_NAMES " $argv -- (commandline -opc)[2..-1] 2>/dev/null\n"
	     "end\n\n"
	     "function __esq_in\n"
	     "\tset -l path esq\n"
	     "\tfor word in (commandline -opc)[2..-1]\n"
	     "\t\tswitch \"$path $word\"\n"
	     "\t\t\tcase \"$path --\"\n"
	     "\t\t\t\treturn 1");
	for (const struct completion_node *node = nodes + 1; node->command; node++) {
		printf("\t\t\tcase '%s'", node->path);
		if (node->alias_path)
			printf(" '%s'", node->alias_path);
		printf("\n\t\t\t\tset path '%s'\n", node->path);
	}
	puts("\t\tend\n\tend\n\ttest \"$path\" = \"$argv\"\nend\n\ncomplete -c esq -f");
	for (const struct completion_node *node = nodes; node->command; node++) {
		putchar('\n');
		print_rules(node);
	}
}
