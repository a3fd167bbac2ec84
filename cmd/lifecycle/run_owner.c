#include "cmd/lifecycle/run_owner.h"

#include <signal.h>
#include <stdatomic.h>

#include "cmd/cli/output.h"
#include "sandbox/named.h"
#include "sandbox/rescue.h"
#include "serve/api/discovery.h"
#include "serve/api/routes.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/mounts/cow.h"

static _Atomic(struct server *) running_server;
static atomic_bool stopping;

static void on_stop_signal(int signal)
{
	(void)signal;
	if (atomic_exchange(&stopping, true))
		return;

	/* A start need not be unwound: QEMU dies with us, and leftovers are swept. */
	if (!running_server)
		_exit(0);
	server_interrupt(running_server);
}

void catch_stop_signals(void)
{
	struct sigaction action = { .sa_handler = on_stop_signal, .sa_flags = SA_RESTART };
	struct sigaction hangup;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL); /* unless under nohup */
}

static bool announce(struct owner *owner, const cJSON *line, bool has_port, struct err *err)
{
	if (owner->starter < 0) {
		if (has_port)
			print_json(line);
		return true;
	}
	if (!owner_announce(owner, line, NULL))
		return err_set(err, ERR_FAILED,
			       "the command that started this sandbox was interrupted");
	output_become_log();
	report_event("started, with process id %d", (int)getpid());
	return true;
}

static bool open_and_announce(struct owner *owner, struct server *server, int *port,
			      struct err *err)
{
	bool has_port = *port >= 0;
	struct lease lease = { 0 };

	if ((has_port && !server_open_port(server, take_fd(port), err)) ||
	    !server_lease(server, &lease, err))
		return false;

	AUTO(cJSON_Delete) cJSON *line = describe_server(server, lease.sandbox);

	server_release(server, &lease);
	if (owner->starter >= 0)
		json_add_string(line, "log", owner->log);
	return announce(owner, line, has_port, err);
}

static bool start_and_run(struct owner *owner, struct server *server,
			  const struct owner_options *owner_options,
			  const struct vm_options *options, struct err *err)
{
	bool has_port = owner_options->port != NO_PORT;
	AUTO(close) int port =
		has_port ? server_reserve_port((uint16_t)owner_options->port, err) : -1;
	struct sandbox *sandbox = has_port && port < 0 ? NULL : sandbox_start(options, err);

	if (!sandbox)
		return false;
	if (has_port)
		warn_of_missing_bash(sandbox_info(sandbox)->shell);
	running_server = server;
	if (!options->name && mount_options_have_cow(&options->mounts) &&
	    !rescue_prepare(sandbox, options, err)) {
		sandbox_stop(sandbox);
		return false;
	}
	server_provide(server, sandbox);
	return open_and_announce(owner, server, &port, err) && server_run(server, err);
}

void warn_of_missing_bash(const char *shell)
{
	if (shell && !streq(shell, "/bin/bash"))
		report_warning("this image has no bash, so commands run in %s", shell);
}

bool finish_sandbox(struct sandbox *sandbox, enum disk_fate fate, const struct save_options *save,
		    struct err *err)
{
	struct err failure;

	/* A save shuts the guest down too. */
	if (fate == DISK_STAYS && !save->target && !sandbox_shut_down(sandbox, &failure))
		report_warning("%s; what it had not synced is lost", failure.message);
	report_event("stopped");
	return save_at_end(sandbox, save, err);
}

bool run_owner(struct owner *owner, const struct owner_options *owner_options, struct err *err)
{
	static const struct err shutdown = { ERR_FAILED, ERR_INTERRUPTED,
					     .message = "the server is stopping" };
	AUTO(free) char *ca_file = named_ca_file(owner->dir);
	struct vm_options options = owner_options->vm;

	options.home = owner->dir;
	options.network.ca_file = ca_file;
	catch_stop_signals();
	owner_admit_watchers(owner);

	struct server *server = server_open(owner, owner_routes, err);
	bool served = server && start_and_run(owner, server, owner_options, &options, err);

	stopping = true;

	AUTO(close) int mark = served ? owner_mark_stopping(owner) : -1;
	struct sandbox *sandbox = server ? server_close(server, served ? &shutdown : err) : NULL;
	enum disk_fate fate =
		sandbox && !options.name ? keep_at_end(sandbox, owner->dir) : DISK_STAYS;
	AUTO(reports_release) struct reports last_words = { 0 };

	reports_begin(&last_words);
	served = served && finish_sandbox(sandbox, fate, &owner_options->save, err);
	reports_end(&last_words);
	reports_pass_on(&last_words);
	sandbox_stop(sandbox);
	owner_announce_end(owner, &last_words, served ? NULL : err);
	if (!served)
		owner_announce(owner, NULL, err);
	return served;
}

int log_outcome(bool served, const struct err *err)
{
	if (served)
		return EXIT_SUCCESS;
	print_failure(err);
	return EXIT_FAILURE;
}
