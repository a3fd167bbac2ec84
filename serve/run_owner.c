#include "serve/run_owner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

#include "sandbox/fork.h"
#include "sandbox/grants.h"
#include "sandbox/kept_spec.h"
#include "sandbox/named.h"
#include "sandbox/pause.h"
#include "sandbox/ready.h"
#include "sandbox/rescue.h"
#include "sandbox/spec_vm.h"
#include "sandbox/unnamed.h"
#include "serve/api/discovery.h"
#include "serve/api/routes.h"
#include "serve/codex/connection.h"
#include "serve/http/allowed_users.h"
#include "serve/lifetime.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/stock.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/guest/files.h"
#include "vm/history.h"
#include "vm/net/proxy/allow_hint.h"
#include "vm/qemu/confine.h"
#include "vm/review/review.h"
#include "vm/snapshot/ready.h"

/* The VM borrows from the spec and the three texts. */
struct run {
	struct owner *owner;
	struct start_options *options;
	void (*on_ready)(const cJSON *description);
	struct sandbox_spec spec; /* as it was at the start */
	char *ca_file, *image, *paused_at;
	struct ready_vm *ready;
	struct ending ending;
};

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

static bool open_and_announce(const struct run *run, struct server *server, int *port,
			      struct err *err)
{
	struct lease lease = { 0 };

	if ((*port >= 0 && !server_open_port(server, take_fd(port), err)) ||
	    !server_lease(server, &lease, err))
		return false;

	AUTO(cJSON_Delete) cJSON *line = describe_server(server, lease.vm);

	server_release(server, &lease);
	if (run->owner->starter >= 0)
		json_add_string(line, "log", run->owner->log);

	/* A resumed sandbox has the only copy of its memory by now, so it stays even so. */
	if (!owner_announce(run->owner, line, NULL) && !run->paused_at)
		return err_set(err, ERR_FAILED,
			       "the command that started this sandbox was interrupted");
	if (run->on_ready)
		run->on_ready(line);
	report_event("started, with process id %d", (int)getpid());
	return true;
}

static bool find_options(const struct run *run, struct vm_options *options, struct err *err)
{
	if (!spec_vm_options(&run->spec, options, err))
		return false;
	options->ready = run->ready;
	if (run->options->ready == READY_THROWAWAY)
		return true;
	options->home = run->owner->dir;
	options->network.ca_file = run->ca_file;
	options->name = run->options->name;
	options->checkpoint = run->options->checkpoint ? run->options->checkpoint : run->paused_at;
	options->default_packages = !options->name;
	options->keeps_background_jobs = true;
	if (options->name) {
		options->image = run->image;
		options->recipe = (struct recipe_options){ 0 };
	}
	return true;
}

static struct vm *start_vm(struct run *run, struct owner_needs *needs, struct err *err)
{
	struct vm_options options;

	if (!find_options(run, &options, err))
		return NULL;
	options.needs = needs;
	if (run->spec.machine.codex_terminals == SWITCH_ON)
		codex_allow_terminals();
	return vm_start(&options, err);
}

/* A gateway's guests are strangers'. Call it before any thread starts. */
static bool confine_files(struct run *run, struct err *err)
{
	struct owner_needs needs = { 0 };

	proxy_set_allow_hint("the gateway's operator can allow it with `esq gateway --allow`, if "
			     "the sandbox's own network rules do not forbid it");
	if (!can_confine_owner())
		return true;

	struct vm *idle = start_vm(run, &needs, err);

	vm_stop(idle);

	bool confined = needs.qemu && confine_owner_files(run->owner->dir, &needs, err);

	free(needs.qemu);
	free(needs.rewritten);
	strlist_release(&needs.readable);
	return confined;
}

static bool read_home(struct run *run, struct err *err)
{
	if (!(run->owner->grants = grants_open(run->owner->dir, err)))
		return false;
	run->spec = grants_copy_spec(run->owner->grants, NULL);
	run->ca_file = named_ca_file(run->owner->dir);
	run->image = pinned_image_dir(run->owner->dir);
	run->paused_at = pause_tag(run->owner->dir);
	return true;
}

static void forget_home(struct run *run)
{
	grants_close(take_ptr(&run->owner->grants));
	spec_release(&run->spec);
	free(take_ptr(&run->ca_file));
	free(take_ptr(&run->image));
	free(take_ptr(&run->paused_at));
}

static struct server *open_run(struct run *run, struct err *err)
{
	const char *name = run->options->name;

	if ((name && !kept_spec_restore(name, run->owner->dir, err)) || !read_home(run, err) ||
	    (run->spec.record.of_gateway && !confine_files(run, err)))
		return NULL;
	return server_open(run->owner, owner_routes, err);
}

static bool wait_ready(struct run *run, struct err *err)
{
	struct vm_options options;

	if (!find_options(run, &options, err) ||
	    !(run->ready = vm_make_ready(&options, run->options->rehearsal, err)))
		return false;
	forget_home(run);
	return ready_await_taker(run->owner, run->options)
		       ? read_home(run, err)
		       : err_set(err, ERR_INTERRUPTED, "nobody has taken this ready VM");
}

static void *end_with_taker(void *line)
{
	wait_fd(*(int *)line, POLLIN, NO_DEADLINE);
	kill(getpid(), SIGTERM);
	return NULL;
}

static bool tie_to_taker(const struct owner *owner, struct err *err)
{
	static int line;

	return (line = fcntl(owner->starter, F_DUPFD_CLOEXEC, 0)) >= 0
		       ? thread_create(NULL, end_with_taker, &line, err)
		       : err_sys(err, errno, "cannot start the sandbox");
}

/* Without it the sandbox still starts, since a command may name another directory. */
static void make_working_directory(struct vm *vm)
{
	const struct file_call call = { FILE_MAKE_DIRECTORY, FILE_RECURSIVE,
					vm_info(vm)->default_cwd };
	AUTO(file_reply_release) struct file_reply reply = { 0 };
	struct err failure;

	if (!sandbox_file_call(vm, &call, &reply, &failure))
		report_warning("%s", failure.message);
}

static bool start_and_run(struct run *run, struct server *server, struct err *err)
{
	const struct start_options *options = run->options;
	AUTO(close) int port = -1;

	if ((run->spec.record.of_gateway && !confine_owner_sockets(err)) ||
	    (options->ready && !wait_ready(run, err)) ||
	    (options->ready == READY_THROWAWAY && !tie_to_taker(run->owner, err)) ||
	    (options->opens_port && (!allowed_users_set(options->allowed_users, err) ||
				     (port = server_reserve_port(options->port, err)) < 0)))
		return false;

	struct vm *vm = start_vm(run, NULL, err);

	ready_vm_free(take_ptr(&run->ready));
	if (!vm)
		return false;
	run->owner->keep_ready = spec_keep_ready(&run->spec);
	if (run->owner->keep_ready)
		run->owner->ready_forks = fork_stock_new();
	if (options->opens_port)
		warn_of_missing_bash(vm_info(vm)->shell);
	if (run->spec.defaults.cwd)
		make_working_directory(vm);
	running_server = server;
	if (options->name ? !pause_forget(vm, run->owner->dir, err)
			  : !rescue_prepare(vm, &run->spec, run->owner->dir, err)) {
		vm_stop(vm);
		return false;
	}
	server_provide(server, vm);
	return open_and_announce(run, server, &port, err) &&
	       serve_for_lifetime(server, &run->spec, &run->ending, err);
}

void warn_of_missing_bash(const char *shell)
{
	if (shell && !streq(shell, "/bin/bash"))
		report_warning("this image has no bash, so commands run in %s", shell);
}

bool finish_sandbox(struct vm *vm, enum disk_fate fate, const char *save, bool compress,
		    struct err *err)
{
	struct err failure;

	/* A save shuts the guest down too. */
	if (fate == DISK_STAYS && !save && !vm_shut_down(vm, &failure))
		report_warning("%s; what it had not synced is lost", failure.message);
	report_event("stopped");
	if (!save)
		return true;
	if (!vm_save_at_end(vm, save, compress, err))
		return false;
	report_note("saved to %s", save);
	if (review_has_mounts(vm))
		report_note(COW_HELD_NOTE, "save");
	return true;
}

static bool run_with(struct owner *owner, struct start_options *options,
		     void (*on_ready)(const cJSON *description), struct err *err)
{
	struct run run = { owner, options, on_ready, .ending.presence = -1 };

	err_set(&run.ending.reason, ERR_INTERRUPTED, "the server is stopping");
	catch_stop_signals();
	reap_owners();
	owner_admit_watchers(owner);

	struct server *server = open_run(&run, err);
	bool served = server && start_and_run(&run, server, err);

	stopping = true;

	AUTO(close) int mark = served ? owner_mark_stopping(owner) : -1;
	struct vm *vm = server ? server_close(server, served ? &run.ending.reason : err) : NULL;
	enum disk_fate fate = vm && !options->name ? keep_at_end(vm, owner->dir) : DISK_STAYS;
	AUTO(reports_release) struct reports last_words = { 0 };

	reports_begin(&last_words);
	if (vm && options->ready == READY_THROWAWAY)
		network_report_refusal(vm_info(vm)->network);
	served = served && finish_sandbox(vm, fate, options->save, options->compress, err);
	reports_end(&last_words);
	reports_pass_on(&last_words);
	vm_stop(vm);
	stock_free(take_ptr(&owner->ready_forks));
	ready_vm_free(run.ready);
	forget_home(&run);
	owner_announce_end(owner, &last_words, served ? NULL : err);
	close_fd(&run.ending.presence);
	if (!served)
		owner_announce(owner, NULL, err);
	return served;
}

bool run_owner(struct owner *owner, const struct start_options *options,
	       void (*on_ready)(const cJSON *description), struct err *err)
{
	struct start_options own = *options;

	return run_with(owner, &own, on_ready, err);
}

bool run_inherited_owner(struct start_options *options, void (*on_ready)(const cJSON *description),
			 void (*on_failure)(const struct err *err))
{
	AUTO(owner_release) struct owner *owner = owner_inherit();
	struct err err = { ERR_USAGE, .message = "only esq itself can start an owner" };

	/* A named sandbox has only absolute paths, and must not keep its starter's folder busy. */
	bool served = owner && (!options->name || chdir("/") == 0) &&
		      run_with(owner, options, on_ready, &err);

	if (!served)
		on_failure(&err);

	/* The log is all that tells why a server in the background failed. */
	if (owner && (options->ready || !options->name))
		unnamed_remove(owner, !served && !options->ready);
	return served;
}
