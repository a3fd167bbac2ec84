#include "sandbox/fork.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/lifecycle/named.h"
#include "sandbox/history.h"
#include "sandbox/named.h"

static bool make_names(struct strlist *names, const struct args *args, struct err *err)
{
	uint64_t count = 0;

	if (!args_uint(args, "count", 1, FORKS_MAX, &count, err))
		return false;
	if (!count)
		strlist_add(names, last_operand(args));
	for (unsigned number = 1; number <= count; number++)
		strlist_printf(names, "%s-%u", last_operand(args), number);
	return named_check_name(names->items[names->count - 1], err);
}

static int fork_run(const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(client_free) struct client *client =
		make_names(&names, args, err) ? find_leading(client_use, args, err) : NULL;
	AUTO(cJSON_Delete) cJSON *made =
		client ? history_fork(client, &names, args_value(args, "from"), err) : NULL;

	if (!made)
		return -1;
	if (args_flag(args, "json"))
		print_json(made);
	for (size_t i = 0; !args_flag(args, "json") && i < names.count; i++)
		puts(names.items[i]);
	return 0;
}

const struct command cmd_fork = {
	.name = "fork",
	.operands = "[NAME] NEW",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "Clone a running sandbox, with its processes",
	.description =
		"Each clone is a named sandbox, with its own host name and randomness, and\n"
		"outlives its parent. Clones share the memory and disk that none has changed.",
	.options =
		(const struct opt[]){
			{ "from", 0, "TAG", "Clone this checkpoint, not the present" },
			{ "count", 'n', "N", "Make N clones, named NEW-1 to NEW-N" },
			JSON_OPTION,
			{ 0 },
		},
	.run = fork_run,
};
