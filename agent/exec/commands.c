#include "agent/exec/commands.h"

#include <signal.h>
#include <sys/wait.h>

#include "agent/disk_sync.h"
#include "agent/exec/command_io.h"
#include "agent/exec/spawn.h"
#include "agent/exec/tree.h"
#include "agent/fuse/relay.h"
#include "agent/identity.h"
#include "agent/reply.h"
#include "util/clock.h"

/* How long the last output of a command may take, once it has been told to end. */
#define LAST_OUTPUT_MS 1000

/* No signal tells when the last of a tree has gone. */
#define TREE_CHECK_MS 50

struct command {
	struct command *next;
	struct command_streams streams; /* all NULL once the command is over */
	divert_fn *divert;
	struct buf requests;
	struct flow input, output, errors; /* the first two share a stream */
	pid_t pid; /* 0 until it is spawned, and -1 once it is reaped */
	int terminal, terminal_peer, status;
	int writes, wait_status; /* its end waits for its writes and its output */
	int ending_signal; /* the first that told it to end */
	size_t status_slot, writes_slot;
	int64_t deadline, output_deadline;
	struct tree tree;
	int64_t grace_ms, grace_end; /* between SIGTERM and SIGKILL for its tree */
	bool tree_ends, ended_in_grace;
	bool timed_out, is_task, spares_group, reports_stdin_closed;
};

static struct command *commands;

void command_streams_close(struct command_streams *streams)
{
	if (!streams->control)
		return;
	mux_close(streams->mux, streams->stdio);
	mux_close(streams->mux, streams->errors);
	mux_close(streams->mux, streams->control);
	*streams = (struct command_streams){ 0 };
}

bool commands_open(struct mux *mux, uint32_t id, divert_fn *divert)
{
	struct command *command = xmalloc(sizeof(*command));
	struct command_streams streams = { mux, mux_accept(mux, id), mux_accept(mux, id + 2),
					   mux_accept(mux, id + 4) };

	*command = (struct command){
		.next = commands,
		.streams = streams,
		.divert = divert,
		.input.stream = streams.stdio,
		.output.stream = streams.stdio,
		.errors.stream = streams.errors,
		.terminal = -1,
		.terminal_peer = -1,
		.status = -1,
		.writes = -1,
		.deadline = NO_DEADLINE,
		.output_deadline = NO_DEADLINE,
		.grace_end = NO_DEADLINE,
	};
	commands = command;
	return streams.control && streams.stdio && streams.errors;
}

static void signal_group(const struct command *command, int signal)
{
	/* Just after the fork, the group does not exist yet. */
	if (command->pid > 0 && kill(-command->pid, signal) < 0)
		kill(command->pid, signal);
}

static void finish(struct command *command)
{
	flow_close(&command->input);
	flow_close(&command->output);
	flow_close(&command->errors);
	close_fd(&command->terminal);
	close_fd(&command->terminal_peer);
	close_fd(&command->status);
	close_fd(&command->writes);
	buf_release(&command->requests);
	command_streams_close(&command->streams);
}

static void kill_and_finish(struct command *command)
{
	if (command->tree_ends)
		tree_signal(command->tree, SIGKILL);
	signal_group(command, SIGKILL);
	finish(command);
}

static void start(struct command *command, const struct record *request)
{
	uint64_t timeout_ms = record_number(request, TAG_TIMEOUT_MS);
	uint64_t flags = record_number(request, TAG_FLAGS);
	struct spawned spawned;

	identity_check_clock(record_number(request, TAG_TIME_NS));
	if (command->divert && command->divert(&command->streams, request, &command->requests)) {
		command->streams.control = NULL;
		finish(command);
		return;
	}
	if ((timeout_ms && !(flags & SPAWN_TASK)) || (flags & SPAWN_DETACH))
		command->tree.mark = tree_new_mark();
	if (!spawn(request, command->tree.mark, &spawned)) {
		int error = errno;

		reply_failed(command->streams.control, STAGE_SETUP, error);
		finish(command);
		if ((flags & SPAWN_MAKE_ROOM) && (error == EAGAIN || error == ENOMEM))
			kill(-1, SIGKILL);
		return;
	}
	command->pid = command->tree.session = spawned.pid;
	command->terminal = spawned.terminal;
	command->terminal_peer = spawned.terminal_peer;
	command->status = spawned.status;
	command->grace_ms = (int64_t)record_number(request, TAG_GRACE_MS);
	command->is_task = flags & SPAWN_TASK;
	command->spares_group = flags & SPAWN_SPARE_GROUP;
	command->reports_stdin_closed = spawned.in >= 0 && spawned.terminal < 0;
	if (timeout_ms)
		command->deadline = now_ms() + (int64_t)timeout_ms;
	input_open(&command->input, command->streams.mux, spawned.in);
	output_open(&command->output, spawned.out);
	output_open(&command->errors, spawned.errors);
	mux_stop(command->streams.mux, command->errors.stream);
}

static void hurry_output(struct command *command)
{
	command->output_deadline = MIN(command->output_deadline, now_ms() + LAST_OUTPUT_MS);
}

static void take_signal(struct command *command, int signal)
{
	signal_group(command, signal);
	if (signal != SIGHUP && signal != SIGINT && signal != SIGQUIT && signal != SIGTERM &&
	    signal != SIGKILL)
		return;
	if (!command->ending_signal)
		command->ending_signal = signal;
	if (command->pid < 0) {
		hurry_output(command);
		close_fd(&command->writes);
	}
}

static void kill_tree(struct command *command)
{
	command->grace_end = NO_DEADLINE;
	tree_signal(command->tree, SIGKILL);
	signal_group(command, SIGKILL);
}

static void end_tree(struct command *command, int64_t grace_ms)
{
	command->deadline = NO_DEADLINE;
	if (!grace_ms && !command->ended_in_grace) {
		kill_tree(command);
	} else if (!command->tree_ends) {
		tree_signal(command->tree, SIGTERM);
		command->grace_end = now_ms() + grace_ms;
	}
	command->tree_ends = true;
}

static void take_end_request(struct command *command, const struct record *request)
{
	if (command->pid > 0)
		end_tree(command, (int64_t)record_number(request, TAG_GRACE_MS));
	else
		take_signal(command, SIGKILL);
	if (!command->ending_signal)
		command->ending_signal = SIGTERM;
}

static void take_requests(struct command *command)
{
	struct mux_stream *control = command->streams.control;
	struct buf *requests = &command->requests;
	struct record request;

	if (!control->received.len)
		return;
	buf_add(requests, control->received.data, control->received.len);
	mux_consume(command->streams.mux, control, control->received.len);
	while (record_parse(requests->data, requests->len, RECORD_MAX_TO_AGENT, &request) ==
	       PARSE_OK) {
		if (request.type == RECORD_SPAWN && !command->pid)
			start(command, &request);
		else if (request.type == RECORD_SIGNAL)
			take_signal(command, (int)record_number(&request, TAG_SIGNAL));
		else if (request.type == RECORD_END_TREE)
			take_end_request(command, &request);
		else if (request.type == RECORD_RESIZE)
			resize_terminal(command->terminal, &request);
		if (!command->streams.control)
			return;
		buf_consume(requests, RECORD_HEADER_SIZE + request.size);
	}
}

static void report_exit(struct command *command, int status)
{
	struct buf *out = &command->streams.control->unsent;
	size_t start = record_begin(out, RECORD_EXITED);

	if (WIFSIGNALED(status))
		record_add_number(out, TAG_SIGNAL, (uint64_t)WTERMSIG(status));
	else
		record_add_number(out, TAG_EXIT_CODE, (uint64_t)WEXITSTATUS(status));
	record_add_number(out, TAG_TIMED_OUT, command->timed_out);
	record_add_number(out, TAG_STDOUT_BYTES, command->output.stream->written);
	record_add_number(out, TAG_STDERR_BYTES, command->errors.stream->written);
	record_end(out, start);
	finish(command);
}

static void report_start(struct command *command)
{
	struct launch_failure failure;

	if (read(command->status, &failure, sizeof(failure)) == sizeof(failure)) {
		reply_failed(command->streams.control, failure.stage, failure.error);
		finish(command);
		return;
	}
	close_fd(&command->status);
	launch_forget(command->pid);
	reply_started(command->streams.control, command->pid, 0);
}

static void move_bytes(struct command *command, const struct pollset *set)
{
	struct mux *mux = command->streams.mux;

	input_run(&command->input, mux, set);
	output_run(&command->output, mux, set);
	output_run(&command->errors, mux, set);
	if (command->reports_stdin_closed && !command->input.end && command->status < 0 &&
	    command->pid > 0) {
		command->reports_stdin_closed = false;
		if (!command->input.stream->peer_ended)
			reply(command->streams.control, RECORD_STDIN_CLOSED);
	}

	/* A terminal that nobody reads hangs up, as a pipe would break. */
	if (command->terminal >= 0 && command->output.stream->peer_stopped) {
		flow_close(&command->input);
		close_fd(&command->terminal);
	}
}

static bool has_all_output(const struct command *command)
{
	return !command->output.end && !command->errors.end;
}

/* A command whose output was cut off must not seem to have succeeded. */
static void cut_output(struct command *command)
{
	flow_close(&command->output);
	flow_close(&command->errors);
	if (command->ending_signal)
		command->wait_status = command->ending_signal;
	else
		command->timed_out = true;
}

static void await_end(struct command *command, const struct pollset *set)
{
	bool is_late = !ms_until(command->deadline);

	if (is_late || pollset_events(set, command->writes_slot))
		close_fd(&command->writes);
	if (!has_all_output(command) && (is_late || !ms_until(command->output_deadline)))
		cut_output(command);
	if (has_all_output(command) && command->writes < 0)
		report_exit(command, command->wait_status);
}

static void take_exit(struct command *command)
{
	bool was_ended = command->timed_out || command->ending_signal;

	/* For what was started while the tree was being killed. */
	if (command->tree_ends && tree_is_alive(command->tree))
		kill_tree(command);
	if (was_ended || !command->spares_group)
		kill(-command->pid, SIGKILL);
	command->pid = -1;
	output_drain(&command->output, command->terminal < 0);
	output_drain(&command->errors, true);
	if (was_ended)
		hurry_output(command);

	disk_sync_soon(command->is_task);

	/* Tasks map nothing, and a save must not depend on the file server. */
	if (command->is_task || (command->timed_out && !command->grace_ms))
		return;
	command->writes = relay_watch_writes();
	if (command->timed_out)
		command->deadline = now_ms() + LAST_OUTPUT_MS;
}

/* The rest of the tree keeps its time to end, and its output, when the first process has gone. */
static void await_tree(struct command *command)
{
	if (!ms_until(command->grace_end))
		kill_tree(command);
	else if (command->ended_in_grace && !tree_is_alive(command->tree))
		command->grace_end = NO_DEADLINE;
	if (command->ended_in_grace && command->grace_end == NO_DEADLINE)
		take_exit(command);
}

static void run(struct command *command, const struct pollset *set)
{
	if (command->streams.control->peer_ended) {
		kill_and_finish(command);
		return;
	}
	take_requests(command);

	/* Reaping may have reported the start since the poll. */
	if (command->status >= 0 && pollset_events(set, command->status_slot))
		report_start(command);
	if (!command->streams.control || !command->pid)
		return;
	if (command->grace_end != NO_DEADLINE)
		await_tree(command);
	move_bytes(command, set);
	if (command->pid < 0) {
		await_end(command, set);
	} else if (ms_until(command->deadline) == 0) {
		command->timed_out = true;
		end_tree(command, command->grace_ms);
	}
}

void commands_run(const struct pollset *set)
{
	for (struct command *command = commands; command; command = command->next)
		if (command->streams.control)
			run(command, set);
	pipe_ends_run(set);
}

int64_t commands_watch(struct pollset *set)
{
	int64_t deadline = NO_DEADLINE;

	for (struct command **link = &commands; *link;) {
		struct command *command = *link;

		if (!command->streams.control) {
			*link = command->next;
			free(command);
			continue;
		}
		command->status_slot = pollset_add(set, command->status, POLLIN);
		command->writes_slot = pollset_add(set, command->writes, POLLIN);
		input_watch(&command->input, set);
		output_watch(&command->output, command->streams.mux, set);
		output_watch(&command->errors, command->streams.mux, set);
		deadline = MIN(deadline, command->deadline);
		if (command->grace_end != NO_DEADLINE)
			deadline = MIN(deadline, now_ms() + TREE_CHECK_MS);
		if (!has_all_output(command))
			deadline = MIN(deadline, command->output_deadline);
		link = &command->next;
	}
	pipe_ends_watch(set);
	return deadline;
}

void commands_reap(void)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		struct command *command = commands;

		launch_forget(pid);
		while (command && !(command->streams.control && command->pid == pid))
			command = command->next;
		if (command && command->status >= 0)
			report_start(command);
		if (!command || !command->streams.control)
			continue;
		command->wait_status = status;
		command->ended_in_grace = command->grace_end != NO_DEADLINE;
		if (!command->ended_in_grace)
			take_exit(command);
	}
}

void commands_drop(const struct mux *mux)
{
	for (struct command *command = commands; command; command = command->next)
		if (command->streams.control && command->streams.mux == mux)
			kill_and_finish(command);
}
