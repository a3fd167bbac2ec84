#include "agent/commands.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/identity.h"
#include "agent/relay/relay.h"
#include "agent/reply.h"
#include "agent/spawn.h"
#include "mux/tunnel.h"
#include "util/clock.h"

/* The most that a pipe can hold, unless root raises the limit. */
#define MAX_LEFTOVER MIB

#define BRIEF_MS 15

#define BUSY_OUTPUT (256 * KIB)
#define WIDE_PIPE (512 * KIB)

struct command {
	struct command *next;
	struct mux_stream *control; /* NULL once the command is over */
	struct buf requests;
	struct tunnel stdio, errors;
	pid_t pid; /* 0 until it is spawned, and -1 once it is reaped */
	int terminal, status;
	int writes, wait_status; /* its end waits for its writes, until the deadline or a signal */
	size_t status_slot, writes_slot;
	int64_t deadline;
	int64_t brief_until; /* see commands_hold_news */
	bool timed_out, detached, is_task, widened, reports_stdin_closed;
};

static struct command *commands;

bool commands_open(struct mux *mux, uint32_t id)
{
	struct command *command = xmalloc(sizeof(*command));

	*command = (struct command){
		.next = commands,
		.control = mux_accept(mux, id),
		.stdio = { mux_accept(mux, id + 2), -1, -1 },
		.errors = { mux_accept(mux, id + 4), -1, -1 },
		.terminal = -1,
		.status = -1,
		.writes = -1,
		.deadline = NO_DEADLINE,
	};
	commands = command;
	return command->control && command->stdio.stream && command->errors.stream;
}

static void signal_group(const struct command *command, int signal)
{
	/* Just after the fork, the group does not exist yet. */
	if (command->pid > 0 && kill(-command->pid, signal) < 0)
		kill(command->pid, signal);
}

static void finish(struct command *command, struct mux *mux)
{
	tunnel_close(&command->stdio, mux);
	tunnel_close(&command->errors, mux);
	close_fd(&command->terminal);
	close_fd(&command->status);
	close_fd(&command->writes);
	buf_release(&command->requests);
	mux_close(mux, take_ptr(&command->control));
}

static void kill_and_finish(struct command *command, struct mux *mux)
{
	signal_group(command, SIGKILL);
	finish(command, mux);
}

static void start(struct command *command, struct mux *mux, const struct record *request)
{
	uint64_t timeout_ms = record_number(request, TAG_TIMEOUT_MS);
	uint64_t flags = record_number(request, TAG_FLAGS);
	struct spawned spawned;

	identity_check_clock(record_number(request, TAG_TIME_NS));
	if (!spawn(request, &spawned)) {
		reply_failed(command->control, STAGE_SETUP, errno);
		finish(command, mux);
		return;
	}
	command->pid = spawned.pid;
	command->terminal = spawned.terminal;
	command->status = spawned.status;
	command->detached = flags & SPAWN_DETACH;
	command->is_task = flags & SPAWN_TASK;
	command->reports_stdin_closed = spawned.in >= 0 && spawned.terminal < 0;
	if (!(flags & (SPAWN_DETACH | SPAWN_TTY | SPAWN_TASK)))
		command->brief_until = now_ms() + BRIEF_MS;
	if (timeout_ms)
		command->deadline = now_ms() + (int64_t)timeout_ms;
	tunnel_init(&command->stdio, mux, command->stdio.stream, spawned.out, spawned.in);
	tunnel_init(&command->errors, mux, command->errors.stream, spawned.errors, -1);
}

static void take_requests(struct command *command, struct mux *mux)
{
	struct mux_stream *control = command->control;
	struct buf *requests = &command->requests;
	struct record request;

	if (!control->received.len)
		return;
	buf_add(requests, control->received.data, control->received.len);
	mux_consume(mux, control, control->received.len);
	while (record_parse(requests->data, requests->len, RECORD_MAX_TO_AGENT, &request) ==
	       PARSE_OK) {
		if (request.type == RECORD_SPAWN && !command->pid)
			start(command, mux, &request);
		else if (request.type == RECORD_SIGNAL && command->writes >= 0)
			command->deadline = now_ms();
		else if (request.type == RECORD_SIGNAL)
			signal_group(command, (int)record_number(&request, TAG_SIGNAL));
		else if (request.type == RECORD_RESIZE)
			resize_terminal(command->terminal, &request);
		if (!command->control)
			return;
		buf_consume(requests, RECORD_HEADER_SIZE + request.size);
	}
}

/* Takes what the command wrote, without waiting for children that keep its output open. */
static void take_leftover(struct tunnel *tunnel)
{
	static char chunk[16 * KIB];
	ssize_t count;

	while (tunnel->source >= 0 && tunnel->stream->unsent.len < MAX_LEFTOVER &&
	       (count = read(tunnel->source, chunk, sizeof(chunk))) > 0)
		mux_write(tunnel->stream, chunk, (size_t)count);
}

static void report_exit(struct command *command, struct mux *mux, int status)
{
	struct buf *out = &command->control->unsent;
	size_t start = record_begin(out, RECORD_EXITED);

	take_leftover(&command->stdio);
	take_leftover(&command->errors);
	if (WIFSIGNALED(status))
		record_add_number(out, TAG_SIGNAL, (uint64_t)WTERMSIG(status));
	else
		record_add_number(out, TAG_EXIT_CODE, (uint64_t)WEXITSTATUS(status));
	record_add_number(out, TAG_TIMED_OUT, command->timed_out);
	record_add_number(out, TAG_STDOUT_BYTES, command->stdio.stream->written);
	record_add_number(out, TAG_STDERR_BYTES, command->errors.stream->written);
	record_end(out, start);
	finish(command, mux);
}

static void report_start(struct command *command, struct mux *mux)
{
	struct launch_failure failure;

	if (read(command->status, &failure, sizeof(failure)) == sizeof(failure)) {
		reply_failed(command->control, failure.stage, failure.error);
		finish(command, mux);
		return;
	}
	close_fd(&command->status);
	launch_forget(command->pid);
	reply(command->control, RECORD_STARTED);
	if (command->detached)
		report_exit(command, mux, 0);
}

/* A large pipe spares a flood of output most switches between the command and us. */
static void widen_busy_pipe(struct command *command)
{
	if (command->widened || command->stdio.stream->written < BUSY_OUTPUT)
		return;
	command->widened = true;
	fcntl(command->stdio.source, F_SETPIPE_SZ, WIDE_PIPE);
}

static void move_bytes(struct command *command, struct mux *mux, const struct pollset *set)
{
	widen_busy_pipe(command);
	tunnel_run(&command->stdio, mux, set);
	tunnel_run(&command->errors, mux, set);
	if (command->reports_stdin_closed && command->stdio.sink < 0 && command->status < 0) {
		command->reports_stdin_closed = false;
		if (!command->stdio.stream->peer_ended)
			reply(command->control, RECORD_STDIN_CLOSED);
	}

	/* A terminal that nobody reads hangs up, as a pipe would break. */
	if (command->terminal >= 0 && command->stdio.stream->peer_stopped) {
		close_fd(&command->stdio.sink);
		close_fd(&command->terminal);
	}
}

static void run(struct command *command, struct mux *mux, const struct pollset *set)
{
	if (command->control->peer_ended) {
		kill_and_finish(command, mux);
		return;
	}
	take_requests(command, mux);

	/* Reaping may have reported the start since the poll. */
	if (command->status >= 0 && pollset_events(set, command->status_slot))
		report_start(command, mux);
	if (command->writes >= 0 &&
	    (pollset_events(set, command->writes_slot) || ms_until(command->deadline) == 0))
		report_exit(command, mux, command->wait_status);
	if (!command->control || !command->pid)
		return;
	move_bytes(command, mux, set);
	if (command->pid > 0 && ms_until(command->deadline) == 0) {
		command->timed_out = true;
		command->deadline = NO_DEADLINE;
		signal_group(command, SIGKILL);
	}
}

void commands_run(struct mux *mux, const struct pollset *set)
{
	for (struct command *command = commands; command; command = command->next)
		if (command->control)
			run(command, mux, set);
}

bool commands_hold_news(void)
{
	return commands && commands->control && !commands->next && ms_until(commands->brief_until);
}

int64_t commands_watch(const struct mux *mux, struct pollset *set)
{
	int64_t deadline = NO_DEADLINE;

	for (struct command **link = &commands; *link;) {
		struct command *command = *link;

		if (!command->control) {
			*link = command->next;
			free(command);
			continue;
		}
		if (ms_until(command->brief_until))
			deadline = MIN(deadline, command->brief_until);
		command->status_slot =
			pollset_add(set, commands_hold_news() ? -1 : command->status, POLLIN);
		command->writes_slot = pollset_add(set, command->writes, POLLIN);
		tunnel_watch(&command->stdio, mux, set);
		tunnel_watch(&command->errors, mux, set);
		deadline = MIN(deadline, command->deadline);
		link = &command->next;
	}
	return deadline;
}

static void take_exit(struct command *command, struct mux *mux, int status)
{
	kill(-command->pid, SIGKILL);
	command->pid = -1;
	command->wait_status = status;

	/* Tasks map nothing, and a save must not depend on the file server. */
	command->writes = command->is_task || command->timed_out ? -1 : relay_watch_writes();
	if (command->writes < 0)
		report_exit(command, mux, status);
}

void commands_reap(struct mux *mux)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		struct command *command = commands;

		launch_forget(pid);
		while (command && !(command->control && command->pid == pid))
			command = command->next;
		if (command && command->status >= 0)
			report_start(command, mux);
		if (command && command->control)
			take_exit(command, mux, status);
	}
}

void commands_drop(struct mux *mux)
{
	for (struct command *command = commands; command; command = command->next)
		if (command->control)
			kill_and_finish(command, mux);
}
