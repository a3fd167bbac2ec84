/* The tools that take, list and return to checkpoints. */
#include "serve/mcp/tool.h"

#define CHECKPOINTS_ROUTE "/esq/v1/checkpoints"

static bool post_tag(const struct tool_call *call, const char *route, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply =
		client_request(call->client, "POST", route, call->arguments, err);

	return reply != NULL;
}

static bool take_checkpoint(struct tool_call *call, struct err *err)
{
	return post_tag(call, CHECKPOINTS_ROUTE, err) &&
	       tool_say(call, "Took checkpoint %s", tool_name_argument(call, "tag"));
}

static bool revert(struct tool_call *call, struct err *err)
{
	return post_tag(call, "/esq/v1/revert", err) &&
	       tool_say(call, "Reverted to %s, except for any writable host folders",
			tool_name_argument(call, "tag"));
}

static bool list_checkpoints(struct tool_call *call, struct err *err)
{
	cJSON *listing = client_request(call->client, "GET", CHECKPOINTS_ROUTE, NULL, err);

	if (!listing)
		return false;
	cJSON_Delete(call->facts);
	call->facts = listing;
	return tool_show_facts(call);
}

const struct tool tool_checkpoint = {
	.name = "checkpoint",
	.title = "Take a checkpoint of the VM",
	.description =
		"Records the VM's memory, processes and disk under a new tag, so that revert "
		"can return to them. It is quick: take one before any risky step.",
	.arguments =
		(const struct tool_argument[]){
			{ "tag", ARGUMENT_NAME, true, "A new name, such as before-upgrade" },
			{ 0 },
		},
	.run = take_checkpoint,
};

const struct tool tool_revert = {
	.name = "revert",
	.title = "Revert the VM to a checkpoint",
	.description = "Returns the VM to a checkpoint and ends the commands that are running. All "
		       "checkpoints stay. Files in writable host folders are not reverted.",
	.arguments =
		(const struct tool_argument[]){
			{ "tag", ARGUMENT_NAME, true, "The checkpoint's name" },
			{ 0 },
		},
	.destructive = true,
	.run = revert,
};

const struct tool tool_list_checkpoints = {
	.name = "list_checkpoints",
	.title = "List the VM's checkpoints",
	.description =
		"Returns JSON with each checkpoint's tag, parent, time and size, and the tag "
		"that the VM's present state comes from.",
	.arguments = (const struct tool_argument[]){ { 0 } },
	.read_only = true,
	.run = list_checkpoints,
};
