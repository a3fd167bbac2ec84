/* The script keeps to bash 3.2, which macOS ships, and needs no bash-completion package. */
#include "cmd/cli/completion.h"

#include <stdio.h>

static const char driver[] =
	"_esq() {\n"
	"\tlocal typed=${COMP_WORDS[COMP_CWORD]} path=esq option='' options offer word i\n"
	"\tlocal names words=()\n"
	"\tCOMPREPLY=()\n"
	"\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	"\t\tword=${COMP_WORDS[i]}\n"
	"\t\tif [[ $option ]]; then\n"
	"\t\t\t[[ $word == = ]] || option=\n"
	"\t\telif [[ $word == -- ]]; then\n"
	"\t\t\treturn\n"
	"\t\telif _esq_value \"$path $word\"; then\n"
	"\t\t\toption=$word\n"
	"\t\telse\n"
	"\t\t\t_esq_command \"$path $word\"\n"
	"\t\t\twords+=(\"$word\")\n"
	"\t\tfi\n"
	"\tdone\n"
	"\t_esq_command \"$path\"\n"
	"\tif [[ $option ]]; then\n"
	"\t\t_esq_value \"$path $option\"\n"
	"\t\ttyped=${typed#=}\n"
	"\telif [[ $typed == -* ]]; then\n"
	"\t\toffer=(-W \"$options\") names=\n"
	"\tfi\n"
	"\t[[ $names ]] && while IFS= read -r word; do\n"
	"\t\t[[ $word == \"$typed\"* ]] && COMPREPLY+=(\"$word\")\n"
	"\tdone < <(" ASK_FOR_NAMES " \"$names\" -- \"${words[@]}\" 2>/dev/null)\n"
	"\t[[ ${offer[0]} == -W && ! $names ]] || compopt -o filenames 2>/dev/null\n"
	"\twhile IFS= read -r word; do\n"
	"\t\tCOMPREPLY+=(\"$word\")\n"
	"\tdone < <(compgen \"${offer[@]}\" -- \"$typed\")\n"
	"}\n"
	"\n"
	"complete -F _esq esq\n";

/* Ends a case with the kind of names to ask for, if any, and the arguments for compgen. */
static void print_offer(enum completion complete, const char *words, const char *names)
{
	printf("names='%s' ", names);
	if (complete == COMPLETE_FILE)
		puts("offer=(-f) ;;");
	else if (complete == COMPLETE_DIRECTORY)
		puts("offer=(-d) ;;");
	else
		printf("offer=(-W '%s') ;;\n", words ? words : "");
}

static void print_command_case(const struct completion_node *node)
{
	printf("\t'%s'", node->path);
	if (node->alias_path)
		printf(" | '%s'", node->alias_path);
	printf(")\n\t\tpath='%s'\n\t\toptions='", node->path);
	for (size_t i = 0; i < node->option_count; i++)
		printf("%s--%s", i ? " " : "", node->options[i].opt->name);
	printf("'\n\t\t");
	print_offer(node->command->complete, node->words,
		    completes_names(node->command->operands) ? OPERAND_PLACEHOLDER : "");
}

static void print_value_cases(const struct completion_node *node)
{
	for (size_t i = 0; i < node->option_count; i++) {
		const struct opt *opt = node->options[i].opt;

		if (!opt->value)
			continue;
		printf("\t'%s --%s'", node->path, opt->name);
		if (opt->letter)
			printf(" | '%s -%c'", node->path, opt->letter);
		printf(") ");
		print_offer(opt->complete, opt->choices,
			    option_completes_names(opt) ? opt->value : "");
	}
}

void print_bash_completion(const struct completion_node *nodes)
{
	puts("# Made by `esq completion bash`.\n\n_esq_command() {\n\tcase $1 in");
	for (const struct completion_node *node = nodes; node->command; node++)
		print_command_case(node);
	puts("\tesac\n}\n\n_esq_value() {\n\tcase $1 in");
	for (const struct completion_node *node = nodes; node->command; node++)
		print_value_cases(node);
	printf("\t*) return 1 ;;\n\tesac\n}\n\n%s", driver);
}
