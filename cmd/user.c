#include "cmd/cli/command.h"
#include "cmd/cli/output.h"
#include "sandbox/client.h"

#define USERS_ROUTE "/esq/v1/users"

/* The operands are [NAME] USER. */
static cJSON *post_user(const struct args *args, const char *route, struct err *err)
{
	AUTO(client_free) struct client *client =
		client_require(args->operand_count > 1 ? args->operands[0] : NULL, err);
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_string(body, "name", args->operands[args->operand_count - 1]);
	if (args_flag(args, "keep-home"))
		json_add_bool(body, "keepHome", true);
	return client ? client_request(client, "POST", route, body, err) : NULL;
}

static int add_run(const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *user = post_user(args, USERS_ROUTE, err);

	if (user && args_flag(args, "json"))
		print_json(user);
	return status_of(user);
}

static int remove_run(const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = post_user(args, USERS_ROUTE "/remove", err);

	return status_of(reply);
}

static void add_cell(struct strlist *cells, const cJSON *value)
{
	int64_t number;

	if (json_int(value, 0, UINT32_MAX, &number))
		strlist_printf(cells, "%lld", (long long)number);
	else
		strlist_add(cells, json_string(value) ? json_string(value) : "");
}

static int list_run(const struct args *args, struct err *err)
{
	static const char *const keys[] = { "name", "uid", "home", "shell" };
	AUTO(client_free) struct client *client = client_require(args_operand(args, 0), err);
	AUTO(cJSON_Delete) cJSON *reply =
		client ? client_request(client, "GET", USERS_ROUTE, NULL, err) : NULL;
	AUTO(strlist_release) struct strlist cells = { 0 };
	const cJSON *users = json_get(reply, "users");
	const cJSON *user;

	if (!reply)
		return -1;
	strlist_add_all(&cells, STRINGS("USER", "UID", "HOME", "SHELL"));
	cJSON_ArrayForEach(user, users)
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			add_cell(&cells, json_get(user, keys[i]));
	if (args_flag(args, "json"))
		print_json(reply);
	else
		print_table(&cells, ARRAY_SIZE(keys));
	return 0;
}

static const struct opt json_option[] = {
	JSON_OPTION,
	{ 0 },
};

static const struct command add_command = {
	.name = "add",
	.operands = "[NAME] USER",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "Add a user with a private home",
	.description = "The user has no password and no sudo. Run as them with: esq exec -u USER",
	.options = json_option,
	.run = add_run,
};

static const struct command remove_command = {
	.name = "rm",
	.alias = "remove",
	.operands = "[NAME] USER",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "Remove a user, their processes and their home",
	.options =
		(const struct opt[]){
			{ "keep-home", 0, NULL, "Leave the home directory" },
			{ 0 },
		},
	.run = remove_run,
};

static const struct command list_command = {
	.name = "ls",
	.alias = "list",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "List the users that are not the system's",
	.options = json_option,
	.run = list_run,
};

const struct command cmd_user = {
	.name = "user",
	.summary = "Add, remove and list a sandbox's users",
	.subcommands = (const struct command *const[]){ &add_command, &remove_command,
							&list_command, NULL },
};
