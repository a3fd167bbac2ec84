#include "serve/mcp/excerpt.h"

#include <inttypes.h>

#include "serve/client/streams.h"
#include "vm/guest/result.h"
#include "vm/guest/run.h"

#define HEAD_BYTES (TOOL_MAX_TEXT / 3)
#define TAIL_BYTES (TOOL_MAX_TEXT - HEAD_BYTES)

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

bool excerpt_run(struct excerpt *excerpt, const struct tool_call *call,
		 const struct process_spec *spec, const struct buf *input,
		 struct process_result *result, struct err *err)
{
	const struct run_io io = {
		.input = input ? input->data : NULL,
		.input_len = input ? input->len : 0,
		.hangup_fd = &call->cancel_fd,
		.on_output = keep_ends,
		.context = excerpt,
	};

	return process_run(client_spawn(call->client, spec, err), &io, result, err);
}

void excerpt_report(const struct excerpt *excerpt, struct tool_call *call,
		    const struct process_result *result)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_add(&text, buf_str(&excerpt->head), excerpt->head.len);
	if (excerpt->left_out)
		buf_printf(&text, "\n[%" PRIu64 " bytes left out]\n", excerpt->left_out);
	buf_add(&text, buf_str(&excerpt->tail), excerpt->tail.len);
	json_add_bytes(call->facts, "output", buf_str(&text), text.len);
	json_add_bool(call->facts, "running", !result);
	if (text.len && text.data[text.len - 1] != '\n')
		buf_add_byte(&text, '\n');
	if (!result)
		buf_add_str(&text, "[still running]");
	else if (result->timed_out)
		buf_add_str(&text, "[timed out and was killed; timeout_seconds allows longer]");
	else if (result->signal)
		buf_printf(&text, "[killed by signal %d]", result->signal);
	else
		buf_printf(&text, "[exit status %d]", result->exit_code);
	if (result)
		process_result_to_json(call->facts, result);
	call->failed = result && result->exit_code != 0;
	tool_show(call, text.data, text.len);
}

void excerpt_release(struct excerpt *excerpt)
{
	buf_release(&excerpt->head);
	buf_release(&excerpt->tail);
}
