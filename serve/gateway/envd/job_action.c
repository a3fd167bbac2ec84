#include "serve/gateway/envd/job_action.h"

#include "serve/client/streams.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/envd/connect.h"
#include "serve/gateway/envd/process_messages.h"
#include "util/clock.h"
#include "util/os.h"
#include "util/text.h"

cJSON *read_process_call(const struct request *request, bool is_framed, struct err *err)
{
	if (!request->body_too_large)
		return (is_framed ? connect_read_framed : connect_read_unary)(&request->headers,
									      &request->body, err);
	err_set(err, ERR_INVALID, "the message is too large");
	err_hint(err, "a command or a piece of input may take %s as JSON",
		 format_size(PROCESS_MESSAGE_MAX).text);
	return NULL;
}

bool action_wait(struct action *action, unsigned wants, int64_t wake, struct err *err)
{
	struct pollfd fds[1 + PROCESS_POLL_FDS] = { { action->request->socket, os_poll_hangup } };

	if (now_ms() >= action->deadline)
		return err_set(err, ERR_TIMEOUT, "the call's time is up");
	wake = MIN(wake, action->deadline);

	int64_t due = process_poll_setup(action->process, wants, fds + 1);

	os_poll(fds, ARRAY_SIZE(fds), ms_until(MIN(due, wake)));
	return !fds[0].revents || err_set(err, ERR_INTERRUPTED, "the caller has left");
}

/* After an unexplained "unavailable" an SDK asks for /health, which would end a pause. */
bool action_lost(const struct action *action, const struct process_event *event, struct err *err)
{
	AUTO(record_release) struct sandbox_record record = { 0 };
	AUTO(client_free) struct client *client =
		gateway.backend->find(&record, call_of(action->request)->record.id, err);

	if (!client)
		return err_sandbox_gone(err, "");
	*err = *event->error;
	if (err->code == ERR_GUEST_LOST)
		return false;
	err_set(err, ERR_INTERRUPTED, "the sandbox was paused or reverted during the call");
	return err_hint(err, "connect to the sandbox, and then to the process by its pid");
}

static bool explain_refusal(const struct process_spec *spec, const struct process_event *event,
			    struct err *err)
{
	const struct err *cause = event->error;

	if (cause->kind == ERR_NOT_FOUND && spec->job)
		return err_set(err, ERR_NOT_FOUND, "there is no process with the %.3s %.64s",
			       spec->job, strchr(spec->job, ':') + 1);
	if (cause->sys_errno == EPIPE) {
		err_set(err, ERR_CONFLICT, "the process takes no input");
		err->sys_errno = EPIPE;
		return err_hint(err,
				"its stdin must be turned on when it starts, and still be open");
	}
	if (cause->kind == ERR_BUSY) {
		err_set(err, ERR_BUSY, "%s", cause->message);
		return err_hint(err, "kill a command, or wait for one");
	}
	if (event->failure == FAILED_CWD || event->failure == FAILED_EXEC)
		return err_set(err, ERR_INVALID, "%s", cause->message);
	if (cause->kind == ERR_NOT_FOUND)
		return err_set(err, ERR_FORBIDDEN, "%s", cause->message);
	*err = *cause;
	return false;
}

bool action_begin(struct action *action, struct request *request, struct process_spec spec,
		  struct err *err)
{
	struct connect_timers timers;
	struct process_event event;

	if (!connect_read_timers(&request->headers, &timers, err))
		return false;
	if (spec.action == JOB_RUN)
		spec.timeout_ms = timers.timeout_ms;
	*action = (struct action){
		.request = request,
		.process = client_spawn(call_of(request)->client, &spec, err),
		.deadline = timers.timeout_ms ? now_ms() + timers.timeout_ms : NO_DEADLINE,
		.keepalive_ms = timers.keepalive_ms,
	};
	if (!action->process)
		return false;
	while (!process_next(action->process, 0, &event))
		if (!action_wait(action, 0, NO_DEADLINE, err))
			return false;
	if (event.type == PROCESS_FAILED)
		return explain_refusal(&spec, &event, err);
	action->pid = event.job_pid;
	action->tty = event.job_has_tty;
	return true;
}

bool action_finish(struct action *action, struct err *err)
{
	struct process_event event;

	do {
		while (process_next(action->process, WANT_OUTPUT, &event)) {
			if (event.type == PROCESS_EXITED)
				return true;
			if (event.type == PROCESS_FAILED)
				return action_lost(action, &event, err);
		}
	} while (action_wait(action, WANT_OUTPUT, NO_DEADLINE, err));
	return false;
}

void action_release(struct action *action)
{
	process_free(take_ptr(&action->process));
}
