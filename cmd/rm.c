#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/review_client.h"
#include "sandbox/named.h"
#include "util/report.h"

static bool remove_one(const struct args *args, const char *name, struct err *err)
{
	if (name && !named_exists(name)) {
		report_note("there is no sandbox named '%s'", name);
		return true;
	}

	AUTO(client_free) struct client *client = locate_named(name, err);

	return client && confirm_removal(args, client->name, err) &&
	       keep_and_remove(client, args_flag(args, "discard"), err);
}

static int rm_run(const struct args *args, struct err *err)
{
	if (!args->operand_count)
		return status_of(remove_one(args, client_default_name(NULL), err));
	for (size_t i = 0; i < args->operand_count; i++)
		if (!remove_one(args, args->operands[i], err))
			return -1;
	return 0;
}

const struct command cmd_rm = {
	.name = "rm",
	.alias = "remove",
	.operands = "[NAME...]",
	.max_operands = ANY_NUMBER,
	.summary = "Remove sandboxes, with their disks and checkpoints",
	.description = "Their forks and saves stay. A sandbox that is missing counts as removed.\n"
		       "Unapplied changes are kept as a patch; if that cannot hold them, it stays.",
	.options = (const struct opt[]){ { "force", 'f', NULL, "Do not ask first" },
					 DISCARD_OPTION,
					 { 0 } },
	.run = rm_run,
};
