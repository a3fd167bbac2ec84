#include "cmd/serve.h"

#include <signal.h>
#include <stdatomic.h>

#include "cmd/connect/setup.h"
#include "cmd/image.h"
#include "cmd/output.h"
#include "cmd/vm_options.h"
#include "serve/codex/connection.h"
#include "serve/discovery.h"
#include "serve/server.h"
#include "serve/unnamed.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define DEFAULT_PORT 8688
#define MAX_PROCESSES_LIMIT 256

struct serve_options {
	struct vm_options vm;
	uint16_t port;
	bool has_port;
};

static _Atomic(struct server *) running_server;
static atomic_bool stopping;

static void on_stop_signal(int signal)
{
	(void)signal;
	if (atomic_exchange(&stopping, true))
		return;

	/* A start cannot be unwound, and need not be: QEMU dies with us, and leftovers are swept.
	 */
	if (!running_server)
		_exit(0);
	server_interrupt(running_server);
}

void serve_catch_signals(void)
{
	struct sigaction action = { .sa_handler = on_stop_signal, .sa_flags = SA_RESTART };
	struct sigaction hangup;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL); /* unless under nohup */
}

static bool read_options(struct serve_options *options, const struct args *args, struct err *err)
{
	if (!vm_options_from_args(&options->vm, args, err))
		return false;
	for (size_t i = 0; i < args->operand_count; i++)
		if (!mount_options_add(&options->vm.mounts, args->operands[i], false, err))
			return false;

	uint64_t port = DEFAULT_PORT, max_processes = options->vm.max_processes;

	if (!args_uint(args, "port", 0, UINT16_MAX, &port, err) ||
	    !args_uint(args, "max-processes", 1, MAX_PROCESSES_LIMIT, &max_processes, err))
		return false;
	if (args_flag(args, "codex-pty"))
		codex_allow_terminals();
	options->port = (uint16_t)port;
	options->has_port = true;
	options->vm.default_packages = true;
	options->vm.max_processes = (unsigned)max_processes;
	return true;
}

static bool announce(struct owner *owner, struct server *server, struct sandbox *sandbox,
		     struct err *err)
{
	AUTO(cJSON_Delete) cJSON *line = cJSON_CreateObject();

	json_add_string(line, "event", "listening");
	server_describe(server, line);
	describe_sandbox(sandbox, line);
	if (network_proxy(sandbox_info(sandbox)->network)) {
		AUTO(free) char *url = xasprintf("%s/proxy", json_string(json_get(line, "url")));

		json_add_string(line, "proxyManagementUrl", url);
	}
	if (owner->starter < 0) {
		print_json(line);
		return true;
	}
	json_add_string(line, "log", owner->log);
	return owner_announce(owner, line, NULL) ||
	       err_set(err, ERR_FAILED, "the command that started this server was interrupted");
}

static bool start_and_run(struct owner *owner, struct server *server,
			  const struct serve_options *options, struct err *err)
{
	AUTO(close) int port = options->has_port ? server_reserve_port(options->port, err) : -1;
	struct sandbox *sandbox =
		options->has_port && port < 0 ? NULL : sandbox_start(&options->vm, err);
	struct lease lease = { 0 };

	if (!sandbox)
		return false;
	if (!streq(sandbox_info(sandbox)->shell, "/bin/bash"))
		report_warning("this image has no bash, so commands run in %s",
			       sandbox_info(sandbox)->shell);
	running_server = server;
	server_provide(server, sandbox);
	if (!options->has_port)
		return server_run(server, err);

	bool listening = server_open_port(server, take_fd(&port), err) &&
			 server_lease(server, &lease, err) &&
			 announce(owner, server, lease.sandbox, err);

	server_release(server, &lease);
	return listening && server_run(server, err);
}

static bool serve(struct owner *owner, const struct serve_options *options, struct err *err)
{
	static const struct err shutdown = { ERR_FAILED, .message = "the server is stopping" };

	serve_catch_signals();

	struct server *server = server_open(owner, err);
	bool served = server && start_and_run(owner, server, options, err);

	stopping = true;
	if (server)
		sandbox_stop(server_close(server, served ? &shutdown : err));
	if (!served)
		owner_announce(owner, NULL, err);
	return served;
}

bool serve_without_port(struct owner *owner, const struct vm_options *options, struct err *err)
{
	return serve(owner, &(struct serve_options){ .vm = *options }, err);
}

static bool detach(const struct owner *owner, const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };

	strlist_add_all(&argv, STRINGS("esq", args->command->name));
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];

		strlist_printf(&argv, "--%s%s%s", given->opt->name, given->value ? "=" : "",
			       given->value ? given->value : "");
	}
	if (args->operand_count) {
		strlist_add(&argv, "--");
		strlist_add_all(&argv, args->operands);
	}

	AUTO(cJSON_Delete) cJSON *line =
		owner_start_background(owner, strlist_vector(&argv), STDERR_FILENO, err);

	if (line)
		print_json(line);
	else
		remove_tree(owner->dir, &(struct err){ 0 });
	return line != NULL;
}

static int serve_run(const struct args *args, struct err *err)
{
	AUTO(owner_release) struct owner *owner = owner_inherit();
	bool in_background = owner != NULL;
	struct serve_options options;

	if (args_flag(args, "prepare-image"))
		return status_of(image_prepare_for_serve(args, err));
	if (!read_options(&options, args, err))
		return -1;
	if (args_flag(args, "write-setup"))
		return status_of(write_setup(args, options.port, err));
	if (!owner && !(owner = unnamed_claim(err)))
		return -1;
	if (args_flag(args, "detach") && !in_background)
		return status_of(detach(owner, args, err));

	bool served = serve(owner, &options, err);

	/* The log is all that tells why a server in the background failed. */
	if (served || !in_background)
		remove_tree(owner->dir, &(struct err){ 0 });
	return status_of(served);
}

const struct command cmd_serve = {
	.name = "serve",
	.operands = "[[NAME=]PATH...]",
	.max_operands = ANY_NUMBER,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Serve a VM to coding agents and scripts over HTTP",
	.description = "Starts a VM and speaks the External Sandbox protocol on 127.0.0.1. Once it "
		       "is ready,\n"
		       "one line of JSON on stdout gives its address. `esq exec` in the same "
		       "directory runs\n"
		       "in it. Ctrl-C or `esq stop` ends it and discards the VM. Each PATH is\n"
		       "mounted as by --mount-rw.",
	.options =
		(const struct opt[]){
			{ "port", 0, "N",
			  "Listen on this port, or any free one for 0 (default 8688)" },
			{ "detach", 'd', NULL, "Run in the background; return once it is ready" },
			{ "prepare-image", 0, NULL, "Only prepare the image, and exit" },
			{ "max-processes", 0, "N", "Run at most N commands at once (default 16)" },
			{ "codex-pty", 0, NULL, "Let Codex start commands in terminals" },
			{ "write-setup", 0, "DIR",
			  "Only write a starter policy and the agents' settings",
			  COMPLETE_DIRECTORY },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ VM_OPTION_GROUPS, NULL },
	.run = serve_run,
};
