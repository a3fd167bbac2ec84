#include "cmd/cli/completion.h"

#include "util/strlist.h"
#include "util/text.h"

struct node_list {
	struct completion_node *nodes;
	size_t count;
	const struct command *root;
};

static char *operand_words(const struct command *root, const struct command *command)
{
	const struct command *parent = command->complete == COMPLETE_COMMAND ? root : command;
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!parent->subcommands)
		return command->choices ? xstrdup(command->choices) : NULL;
	for (const struct command *const *child = parent->subcommands; *child; child++)
		strlist_add(&names, (*child)->name);
	return strlist_join(&names, " ");
}

static void add_nodes(struct node_list *list, const struct command *command, const char *prefix)
{
	struct completion_node node = {
		.command = command,
		.path = xasprintf("%s%s", prefix, command->name),
		.alias_path = command->alias ? xasprintf("%s%s", prefix, command->alias) : NULL,
		.words = operand_words(list->root, command),
	};
	AUTO(free) char *child_prefix = xasprintf("%s ", node.path);

	node.options = command_options(command, &node.option_count);
	list->nodes = xreallocarray(list->nodes, list->count + 2, sizeof(node));
	list->nodes[list->count++] = node;
	list->nodes[list->count] = (struct completion_node){ 0 };
	for (const struct command *const *child = command->subcommands; child && *child; child++)
		add_nodes(list, *child, child_prefix);
}

static void print_script(const struct command *root,
			 void (*print)(const struct completion_node *nodes))
{
	struct node_list list = { .root = root };

	add_nodes(&list, root, "");
	print(list.nodes);
	for (size_t i = 0; i < list.count; i++) {
		free(list.nodes[i].path);
		free(list.nodes[i].alias_path);
		free(list.nodes[i].options);
		free(list.nodes[i].words);
	}
	free(list.nodes);
}

static int completion_run(const struct args *args, struct err *err)
{
	const char *shell = args_operand(args, 0);

	if (args_flag(args, "names")) {
		print_names(args->root, args_value(args, "names"),
			    args->rest ? args->rest : STRINGS(NULL));
	} else if (!shell) {
		err_set(err, ERR_USAGE, "too few arguments");
		return status_of(err_hint(err, "usage: esq completion bash|zsh|fish"));
	} else if (streq(shell, "bash")) {
		print_script(args->root, print_bash_completion);
	} else if (streq(shell, "zsh")) {
		print_script(args->root, print_zsh_completion);
	} else if (streq(shell, "fish")) {
		print_script(args->root, print_fish_completion);
	} else {
		err_set(err, ERR_USAGE, "no completion for '%s'", shell);
		return status_of(err_hint(err, "choose bash, zsh or fish"));
	}
	return 0;
}

const struct command cmd_completion = {
	.name = "completion",
	.operands = "bash|zsh|fish",
	.takes_rest = true,
	.max_operands = 1,
	.choices = "bash zsh fish",
	.summary = "Print a shell's completion script",
	.description = "`make install` puts these where the shells find them. Or add one line to "
		       "your shell's start-up file:\n"
		       "  eval \"$(esq completion bash)\"\n"
		       "  eval \"$(esq completion zsh)\"     # after compinit\n"
		       "  esq completion fish | source",
	.options =
		(const struct opt[]){
			{ "names", 0, "KIND",
			  "For the scripts: list the names that fit after the words behind --" },
			{ 0 },
		},
	.run = completion_run,
};
