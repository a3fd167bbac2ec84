#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/lifecycle/several.h"
#include "sandbox/named.h"
#include "sandbox/portable.h"
#include "util/report.h"

static bool remove_one(const struct args *args, const char *given, struct err *err)
{
	const char *name = client_default_name(given);

	if (!name)
		return refuse_no_name(err);
	if (!named_exists(name)) {
		report_note("there is no sandbox named '%s'", name);
		return true;
	}
	if (!confirm_removal(args, name, err))
		return false;

	AUTO(close) int turn = named_take_turn(name);
	AUTO(client_free) struct client *client = client_locate(name, err);

	return client ? keep_and_remove(client, args_flag(args, "discard"), err)
		      : err->code == ERR_NO_SUCH_SANDBOX;
}

static int rm_run(const struct args *args, struct err *err)
{
	import_sweep_downloads();
	return status_of(for_each_sandbox(args, remove_one, err));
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
					 LABEL_FILTER_OPTION,
					 { 0 } },
	.run = rm_run,
};
