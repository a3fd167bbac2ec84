#include <signal.h>

#include "cmd/cli/output.h"
#include "cmd/coding_agents/write_setup.h"
#include "cmd/image/image.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/run_owner.h"
#include "cmd/options/config.h"
#include "cmd/options/definition.h"
#include "cmd/options/resolved_paths.h"
#include "sandbox/named.h"
#include "sandbox/unnamed.h"
#include "serve/http/allowed_users.h"
#include "util/files.h"
#include "util/report.h"

#define DEFAULT_PORT 8688
#define OWNER_CHECK_MS 200

static bool read_port(const struct args *args, int *port, struct err *err)
{
	uint64_t number = DEFAULT_PORT;
	bool valid = args_uint(args, "port", 0, UINT16_MAX, &number, err);

	*port = (int)number;
	return valid;
}

static bool read_ownership(struct owner_options *owner_options, const struct args *args,
			   struct err *err)
{
	if (!server_options_from_args(&owner_options->vm, args, err))
		return false;
	owner_options->vm.default_packages = true;
	for (size_t i = 0; i < args->operand_count; i++)
		if (!mount_options_add(&owner_options->vm.mounts, args->operands[i],
				       MOUNT_READ_WRITE, err))
			return false;
	return read_port(args, &owner_options->port, err) &&
	       allowed_users_set(args_values(args, "allow-user"), err) &&
	       save_options_from_args(&owner_options->save, args, err);
}

static bool detach(const struct owner *owner, const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };

	strlist_add_all(&argv, STRINGS("esq", args->command->name));
	for (size_t i = 0; i < args->given_count; i++)
		strlist_add_owned(&argv, given_opt_word(&args->given[i]));
	if (args->operand_count) {
		strlist_add(&argv, "--");
		strlist_add_all(&argv, args->operands);
	}

	AUTO(cJSON_Delete) cJSON *line = owner_start_background(owner, strlist_vector(&argv), err);

	if (line)
		print_json(line);
	else
		remove_tree(owner->dir, &(struct err){ 0 });
	return line != NULL;
}

/* Forks are made from it. Serving does not depend on it. */
static void keep_definition(const struct owner *owner, const struct args *args)
{
	AUTO(definition_release) struct definition definition = { 0 };
	struct err failure;
	bool made = definition_from_args(&definition, args, &failure);

	for (size_t i = 0; i < args->operand_count; i++)
		strlist_printf(&definition.options, "--mount-rw=%s", args->operands[i]);
	resolved_paths_record(&definition);
	if (!made || !definition_write(&definition, owner->dir, &failure))
		report_warning("this server cannot be forked: %s", failure.message);
}

static int serve_new_vm(struct owner *inherited, const struct args *args,
			struct owner_options *owner_options, struct err *err)
{
	/* The one who detached has put the settings among the arguments. */
	args = inherited ? args : with_config(args, err);
	if (!args || !read_ownership(owner_options, args, err))
		return -1;
	if (args_flag(args, "write-setup"))
		return status_of(write_setup(args, (uint16_t)owner_options->port, err));

	AUTO(owner_release) struct owner *claimed = inherited ? NULL : unnamed_claim(err);
	struct owner *owner = inherited ? inherited : claimed;

	if (!owner)
		return -1;
	if (args_flag(args, "detach") && !inherited)
		return status_of(detach(owner, args, err));
	keep_definition(owner, args);

	bool served = run_owner(owner, owner_options, err);
	int status = inherited ? log_outcome(served, err) : status_of(served);

	/* The log is all that tells why a server in the background failed. */
	unnamed_remove(owner, !served && inherited);
	return status;
}

static volatile sig_atomic_t interrupted;

static void on_signal(int signal)
{
	interrupted = signal;
}

static bool hold_port(const struct client *client, struct err *err)
{
	for (; !interrupted; poll(NULL, 0, OWNER_CHECK_MS))
		if (!owner_is_alive(client->dir))
			return err_set(err, ERR_FAILED, "the sandbox '%s' has stopped",
				       client->name);

	AUTO(cJSON_Delete) cJSON *closed =
		client_request(client, "DELETE", "/esq/v1/port", NULL, err);

	return closed != NULL;
}

static bool refuse_options_for_new_vm(const struct args *args, struct err *err)
{
	const struct opt *option = vm_option_given(args);

	if (!option)
		return true;
	refuse_vm_option(option->name, args->operands[0], err);
	return err_hint(err, "to mount a directory of that name, write ./%s", args->operands[0]);
}

/* The sandbox's own process opens the port. This one only stands for it. */
static bool serve_named(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_use(args->operands[0], err);
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();
	const char *const *users = args_values(args, "allow-user");
	bool detached = args_flag(args, "detach");
	int port;

	if (!client || !refuse_options_for_new_vm(args, err) || !read_port(args, &port, err) ||
	    !allowed_users_check(users, err) || !ensure_running(client, err))
		return false;
	for (const int *each = (const int[]){ SIGINT, SIGTERM, SIGHUP, 0 }; !detached && *each;
	     each++)
		signal(*each, on_signal);
	json_add_int(body, "port", port);
	json_add_strings(body, "allowUsers", users);

	AUTO(cJSON_Delete) cJSON *line = client_request(client, "POST", "/esq/v1/port", body, err);

	if (!line)
		return false;
	warn_of_missing_bash(json_string(json_get(line, "shell")));
	print_json(line);
	return detached || hold_port(client, err);
}

static int serve_run(const struct args *args, struct err *err)
{
	AUTO(owner_release) struct owner *inherited = owner_inherit();
	struct owner_options owner_options = { 0 };

	if (args_flag(args, "prepare-image"))
		return status_of(image_prepare_for_serve(args, err));
	if (args->operand_count == 1 && named_exists(args->operands[0]))
		return status_of(serve_named(args, err));

	int status = serve_new_vm(inherited, args, &owner_options, err);

	save_options_release(&owner_options.save);
	return status;
}

const struct command cmd_serve = {
	.name = "serve",
	.operands = "[NAME | [MOUNT=]PATH...]",
	.max_operands = ANY_NUMBER,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Serve a VM to coding agents and scripts over HTTP",
	.description =
		"Starts a VM and speaks the External Sandbox protocol on 127.0.0.1. Once it is\n"
		"ready, one line of JSON on stdout gives its address. `esq exec` in the same\n"
		"directory runs in it. Ctrl-C or `esq stop` ends it and discards the VM. Each\n"
		"PATH is mounted as by --mount-rw.\n"
		"\n"
		"Given the NAME of a sandbox, it serves that one, and Ctrl-C only closes the port.",
	.options =
		(const struct opt[]){
			{ "port", 0, "N",
			  "Listen on this port, or any free one for 0 (default 8688)" },
			ALLOW_USER_OPTION,
			{ "detach", 'd', NULL, "Run in the background; return once it is ready" },
			{ "prepare-image", 0, NULL, "Only prepare the image, and exit" },
			{ "write-setup", 0, "DIR",
			  "Only write a starter policy and the agents' settings",
			  COMPLETE_DIRECTORY },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ DEFINITION_OPTION_GROUPS, &save_option_group,
						     NULL },
	.run = serve_run,
};
