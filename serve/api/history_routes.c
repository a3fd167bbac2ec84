/* Control routes for checkpoints, saves and forks. */
#include <signal.h>

#include "image/save.h"
#include "sandbox/fork.h"
#include "sandbox/grants.h"
#include "sandbox/owner.h"
#include "sandbox/pause.h"
#include "sandbox/presence.h"
#include "sandbox/spec_vm.h"
#include "serve/api/discovery.h"
#include "serve/api/routes.h"
#include "util/text.h"
#include "vm/history.h"

static const char *home_of(const struct request *request)
{
	return server_owner(request->server)->dir;
}

static const char *need_string(const cJSON *body, const char *key, struct err *err)
{
	const char *text = json_string(json_get(body, key));

	if (body && !text)
		err_set(err, ERR_INVALID, "\"%s\" must be a string", key);
	return text;
}

static bool reply_checkpoint(struct request *request, const char *tag, struct err *err)
{
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		checkpoint_open(home_of(request), tag, err);

	return checkpoint && reply_json(request, checkpoint_describe(checkpoint));
}

bool route_checkpoint_list(struct request *request, struct err *err)
{
	cJSON *list = checkpoint_list(home_of(request), err);

	return list && reply_json(request, list);
}

bool route_checkpoint_take(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("tag"), err);
	const char *tag = need_string(body, "tag", err);

	if (!tag || !vm_checkpoint(request->lease.vm, tag, err))
		return false;
	vm_keep_ready(request->lease.vm, tag,
		      server_owner(request->server)->keep_ready == KEEP_READY_ALWAYS);
	return reply_checkpoint(request, tag, err);
}

bool route_checkpoint_delete(struct request *request, struct err *err)
{
	return vm_delete_checkpoint(request->lease.vm, request->tail, err) &&
	       route_checkpoint_list(request, err);
}

bool route_revert(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("tag"), err);
	const char *tag = need_string(body, "tag", err);
	struct err reason;
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		tag ? checkpoint_open(home_of(request), tag, err) : NULL;
	struct vm *vm = checkpoint ? server_withdraw(request->server, err) : NULL;

	if (!vm)
		return false;

	bool reverted = vm_prepare_revert(vm, tag, err);

	if (reverted) {
		err_set(&reason, ERR_INTERRUPTED, "the sandbox was reverted to the checkpoint '%s'",
			tag);

		/* A shell that this cuts off must not stop what was just brought back. */
		presence_mark(home_of(request), MARK_KEPT);
		server_revoke(request->server, &reason);
		reverted = vm_finish_revert(vm, err);
	}
	if (reverted)
		vm_keep_ready(vm, tag, server_owner(request->server)->keep_ready);
	server_provide(request->server, vm);
	return reverted && reply_json(request, checkpoint_describe(checkpoint));
}

/* A shutdown would tell the guest's programs to end, and the checkpoint has all. */
static void end_at_once(struct request *request)
{
	(void)request;
	kill(getpid(), SIGKILL);
}

/* Requests end first, so that none is told of work that the checkpoint lacks. */
bool route_pause(struct request *request, struct err *err)
{
	struct vm *vm = server_withdraw(request->server, err);
	struct err reason;

	if (!vm)
		return false;
	err_set(&reason, ERR_NOT_RUNNING, "the sandbox is pausing");
	if (vm_info(vm)->name)
		server_revoke(request->server, &reason);
	if (vm_info(vm)->name ? !pause_capture(vm, home_of(request), err)
			      : !err_set(err, ERR_INVALID, "only a named sandbox can pause")) {
		server_provide(request->server, vm);
		return false;
	}
	report_event("paused");
	request->on_end = end_at_once;
	return reply_json(request, cJSON_CreateObject());
}

bool route_save(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("path", "compress"), err);
	const char *path = need_string(body, "path", err);
	const cJSON *compress = json_get(body, "compress");

	if (!path || !grants_check_host_files(request_grants(request), err))
		return false;
	if (path[0] != '/' || (compress && !cJSON_IsBool(compress)))
		return err_set(err, ERR_INVALID,
			       "\"path\" must be absolute and \"compress\" a boolean");

	AUTO(free) char *target = save_target(path, err);

	return target && vm_save(request->lease.vm, target, cJSON_IsTrue(compress), err) &&
	       reply_json(request, describe_save(target));
}

bool route_fork(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("names", "from"), err);
	AUTO(strlist_release) struct strlist names = { 0 };
	struct vm *vm = request->lease.vm;
	struct fork_request fork = { server_owner(request->server), vm_info(vm)->name, vm, NULL,
				     &names };

	if (!body || !grants_check_host_files(request_grants(request), err) ||
	    (json_get(body, "from") && !(fork.tag = need_string(body, "from", err))))
		return false;
	if (!json_strings(json_get(body, "names"), &names))
		return err_set(err, ERR_INVALID, "\"names\" must be an array of strings");

	cJSON *reply = fork_sandbox(&fork, err);

	return reply && reply_json(request, reply);
}
