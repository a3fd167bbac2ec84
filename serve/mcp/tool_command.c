/* The run_command tool. */
#include <inttypes.h>

#include "serve/client/streams.h"
#include "serve/mcp/tool.h"
#include "util/text.h"
#include "vm/guest/run.h"

#define DEFAULT_SECONDS 120
#define MAX_SECONDS 3600
#define HEAD_BYTES (TOOL_MAX_TEXT / 3)
#define TAIL_BYTES (TOOL_MAX_TEXT - HEAD_BYTES)

/* The two ends of a command's output, which is where a failure usually shows. */
struct excerpt {
	struct buf head, tail;
	uint64_t left_out;
};

static bool keep_ends(const struct process_event *event, void *context, struct err *err)
{
	struct excerpt *excerpt = context;
	size_t for_head = MIN(event->len, HEAD_BYTES - excerpt->head.len);

	(void)err;
	buf_add(&excerpt->head, event->data, for_head);
	buf_add(&excerpt->tail, event->data + for_head, event->len - for_head);
	if (excerpt->tail.len > TAIL_BYTES) {
		excerpt->left_out += excerpt->tail.len - TAIL_BYTES;
		buf_consume(&excerpt->tail, excerpt->tail.len - TAIL_BYTES);
	}
	return true;
}

static void report_outcome(struct tool_call *call, struct excerpt *excerpt,
			   const struct process_result *result)
{
	struct buf *text = &excerpt->head;

	if (excerpt->left_out)
		buf_printf(text, "\n[%" PRIu64 " bytes left out]\n", excerpt->left_out);
	buf_add(text, buf_str(&excerpt->tail), excerpt->tail.len);
	if (text->len && text->data[text->len - 1] != '\n')
		buf_add_byte(text, '\n');
	if (result->timed_out)
		buf_add_str(text, "[timed out and was killed; timeout_seconds allows longer]");
	else if (result->signal)
		buf_printf(text, "[killed by signal %d]", result->signal);
	else
		buf_printf(text, "[exit status %d]", result->exit_code);
	call->failed = result->exit_code != 0;
	tool_show(call, text->data, text->len);
}

static bool run_command(struct tool_call *call, struct err *err)
{
	const char *directory = tool_name_argument(call, "cwd");
	AUTO(free) char *shell = tool_sandbox_fact(call, "shell", err);
	AUTO(free) char *cwd = shell && directory ? tool_guest_path(call, directory, err) : NULL;
	AUTO(buf_release) struct buf input = { 0 };

	if (!shell || (directory && !cwd))
		return false;
	json_bytes(json_get(call->arguments, "stdin"), &input);

	bool background = cJSON_IsTrue(json_get(call->arguments, "background"));

	if (background && (input.len || tool_count_argument(call, "timeout_seconds", 0)))
		return err_set(err, ERR_INVALID, "background excludes stdin and timeout_seconds");

	int64_t seconds =
		background ? 0 : tool_count_argument(call, "timeout_seconds", DEFAULT_SECONDS);
	const struct process_spec spec = {
		.argv = STRINGS(shell, "-c", tool_name_argument(call, "command")),
		.cwd = cwd,
		.pipe_stdin = input.len > 0,
		.merge_stderr = true,
		.timeout_ms = seconds * 1000,
		.detach = background,
	};
	struct excerpt excerpt = { 0 };
	const struct run_io io = {
		.input = input.data,
		.input_len = input.len,
		.hangup_fd = &call->cancel_fd,
		.on_output = keep_ends,
		.context = &excerpt,
	};
	struct process_result result;
	bool ended = process_run(client_spawn(call->client, &spec, err), &io, &result, err);

	if (ended && background)
		tool_say(call, "[started in the background]");
	else if (ended)
		report_outcome(call, &excerpt, &result);
	buf_release(&excerpt.head);
	buf_release(&excerpt.tail);
	return ended;
}

const struct tool tool_run_command = {
	.name = "run_command",
	.title = "Run a command in the VM",
	.description =
		"Runs a shell command in the VM and returns its output, stdout and stderr "
		"together, and its exit status. Each call has a new shell and no terminal: files "
		"and jobs started with & stay, while variables and `cd` do not. Of long output "
		"only "
		"the start and the end are returned.",
	.arguments =
		(const struct tool_argument[]){
			{ "command", ARGUMENT_NAME, true,
			  "For bash, or for sh if the VM has no bash" },
			{ "cwd", ARGUMENT_NAME, false, "The directory to start in" },
			{ "stdin", ARGUMENT_TEXT, false, "The command's input (default: none)" },
			{ "timeout_seconds", ARGUMENT_COUNT, false,
			  "When to kill the command (default: 120)", MAX_SECONDS },
			{ "background", ARGUMENT_SWITCH, false,
			  "Return at once and leave it running, as for a server. Its output is "
			  "lost unless it goes to a file" },
			{ 0 },
		},
	.destructive = true,
	.open_world = true,
	.run = run_command,
};
