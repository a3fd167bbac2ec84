#include "cmd/lifecycle/named.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"

static bool start_from(const struct client *client, const char *checkpoint, struct err *err)
{
	AUTO(owner_release) struct owner *owner = named_claim_stopped(client->dir, err);

	if (!owner && err->kind == ERR_CONFLICT)
		return err_hint(err, "use: esq revert %s %s", client->name, checkpoint);
	return owner && start_claimed(owner, checkpoint, err);
}

static int start_run(const struct args *args, struct err *err)
{
	const char *checkpoint = args_value(args, "from");
	AUTO(client_free) struct client *client = locate_named(args_operand(args, 0), err);

	if (!client)
		return -1;
	client_join(client, &(struct err){ 0 });
	if (!(checkpoint ? start_from(client, checkpoint, err) : ensure_running(client, err)))
		return -1;
	presence_mark(client->dir, MARK_KEPT);
	print_running(args, client->name);
	return 0;
}

const struct command cmd_start = {
	.name = "start",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Start a stopped sandbox",
	.description =
		"It boots from its disk, with the mounts, network and ports that it had last.",
	.options =
		(const struct opt[]){
			{ "from", 0, "TAG", "Go on from this checkpoint, as `esq revert` does" },
			JSON_OPTION,
			{ 0 },
		},
	.run = start_run,
};
