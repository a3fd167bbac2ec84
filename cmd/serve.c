#include <poll.h>
#include <signal.h>

#include "cmd/cli/output.h"
#include "cmd/coding_agents/write_setup.h"
#include "cmd/image/image.h"
#include "cmd/lifecycle/named.h"
#include "cmd/options/config.h"
#include "cmd/options/save.h"
#include "cmd/options/spec.h"
#include "sandbox/named.h"
#include "sandbox/unnamed.h"
#include "serve/http/allowed_users.h"
#include "serve/run_owner.h"

#define DEFAULT_PORT 8688
#define OWNER_CHECK_MS 200

static bool read_port(const struct args *args, int *port, struct err *err)
{
	uint64_t number = DEFAULT_PORT;
	bool valid = args_uint(args, "port", 0, UINT16_MAX, &number, err);

	*port = (int)number;
	return valid;
}

static bool read_spec(struct sandbox_spec *spec, const struct args *args, struct err *err)
{
	if (!spec_from_args(spec, args, err))
		return false;
	for (size_t i = 0; i < args->operand_count; i++)
		if (!spec_take_mount(spec, "mount-rw", args->operands[i], err))
			return false;
	return spec_vm_options(spec, &(struct vm_options){ 0 }, err);
}

static bool serve_new_vm(const struct args *args, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(save_options_release) struct save_options save = { 0 };
	const char *const *users = args_values(args, "allow-user");
	int port;

	args = with_config(args, err);
	if (!args || !read_port(args, &port, err))
		return false;
	if (args_flag(args, "write-setup"))
		return write_setup(args, (uint16_t)port, err);
	if (!read_spec(&spec, args, err) || !allowed_users_check(users, err) ||
	    !save_options_from_args(&save, args, err))
		return false;

	const struct start_options options = { .opens_port = true,
					       .port = (uint16_t)port,
					       .allowed_users = users,
					       .save = save.target,
					       .compress = save.compress };

	if (args_flag(args, "detach")) {
		AUTO(cJSON_Delete) cJSON *line = start_unnamed(&spec, &options, err);

		if (line)
			print_json(line);
		return line != NULL;
	}

	AUTO(owner_release) struct owner *owner = create_unnamed(&spec, false, err);
	bool served = owner && run_owner(owner, &options, print_json, err);

	if (owner)
		unnamed_remove(owner, false);
	return served;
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
	if (args_flag(args, "prepare-image"))
		return status_of(image_prepare_for_serve(args, err));
	if (args->operand_count == 1 && named_exists(args->operands[0]))
		return status_of(serve_named(args, err));
	return status_of(serve_new_vm(args, err));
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
	.groups = (const struct opt_group *const[]){ SPEC_OPTION_GROUPS, &save_option_group, NULL },
	.run = serve_run,
};
