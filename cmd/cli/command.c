#include "cmd/cli/command.h"

#include "util/text.h"

const struct opt_group common_option_group = {
	.title = "Common options",
	.options =
		(const struct opt[]){
			{ "config", 0, "FILE",
			  "Also read these settings, over the user's and the project's",
			  COMPLETE_FILE },
			{ "trust-config", 0, NULL,
			  "Approve all that the project's config asks for" },
			{ "debug", 0, NULL,
			  "Show QEMU's command, each phase's time and the guest console" },
			{ "help", 'h', NULL, "Show this help" },
			{ 0 },
		},
};

const struct command *command_child(const struct command *parent, const char *name)
{
	for (const struct command *const *child = parent->subcommands; child && *child; child++)
		if (streq((*child)->name, name) ||
		    ((*child)->alias && streq((*child)->alias, name)))
			return *child;
	return NULL;
}

static void add_options(struct given_opt **all, size_t *count, const struct opt *options,
			const struct opt_group *group)
{
	for (; options && options->name; options++) {
		*all = xreallocarray(*all, *count + 1, sizeof(**all));
		(*all)[(*count)++] = (struct given_opt){ .opt = options, .group = group };
	}
}

struct given_opt *command_options(const struct command *command, size_t *count)
{
	struct given_opt *all = NULL;

	*count = 0;
	add_options(&all, count, command->options, NULL);
	for (const struct opt_group *const *group = command->groups; group && *group; group++)
		add_options(&all, count, (*group)->options, *group);
	add_options(&all, count, common_option_group.options, &common_option_group);
	return all;
}
