/* The gateway's page, and the routes that only it uses. */
#include "image/fetch/xterm.h"
#include "sandbox/spec_vm.h"
#include "serve/api/process_wire.h"
#include "serve/client/streams.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/relay.h"
#include "serve/gateway/routes.h"
#include "serve/gateway/usage.h"
#include "serve/web/pages.h"
#include "util/clock.h"
#include "util/os.h"

#define START_MS 10000

bool gateway_page(struct request *request, struct err *err)
{
	return reply_web_file(request, "gateway.html", err);
}

static bool open_store(struct store *store, struct err *err)
{
	const struct store_options options = spec_store_options(&gateway.base);

	return store_open(store, &options, err);
}

bool gateway_xterm_file(struct request *request, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };

	return open_store(&store, err) && reply_xterm_file(request, &store, err);
}

bool gateway_xterm_fetch(struct request *request, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };

	return open_store(&store, err) && xterm_ensure(&store, err) &&
	       reply_status(request, 200, cJSON_CreateObject());
}

bool gateway_page_sandboxes(struct request *request, struct err *err)
{
	AUTO(survey_release) struct survey survey = { 0 };

	if (!survey_take(&survey, call_of(request)->key, NULL, err))
		return false;

	cJSON *reply = cJSON_CreateObject();
	cJSON *rows = json_add_array(reply, "sandboxes");

	for (struct surveyed *each = survey.items; each < survey.items + survey.count; each++) {
		struct sandbox_record *record = &each->record;
		cJSON *row = json_add_object(rows, NULL);

		json_add_string(row, "id", record->id);
		json_add_string(row, "template", template_of(record));
		json_add(row, "metadata",
			 record->metadata ? take_ptr(&record->metadata) : cJSON_CreateObject());
		json_add_bool(row, "running", each->runs);
		json_add_int(row, "cpuCount", record->cpus);
		json_add_int(row, "msLeft", record->end_at - unix_ms());
		if (each->usage)
			json_add(row, "usage", take_ptr(&each->usage));
	}
	return reply_status(request, 200, reply);
}

/* The owner takes no second start, so the page can only work this shell. */
static bool start_shell(struct websocket *owner, const struct sandbox_record *record, int64_t rows,
			int64_t columns, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *start = cJSON_CreateObject();
	AUTO(strlist_release) struct strlist env = { 0 };
	int64_t deadline = now_ms() + START_MS;
	struct pollfd fd;

	strlist_add_all(&env, strlist_vector(&record->env));
	strlist_put_env(&env, "TERM=xterm-256color");
	strlist_put_env(&env, "COLORTERM=truecolor");

	const struct process_spec spec = {
		.argv = STRINGS("/bin/sh", "-c",
				"[ -x /bin/bash ] && exec /bin/bash -l; exec sh -l"),
		.env = strlist_vector(&env),
		.user = record->user,
		.cwd = record->workdir ? record->workdir
		       : record->user  ? "~"
				       : NULL,
		.tty = true,
		.rows = (unsigned)rows,
		.columns = (unsigned)columns,
	};

	json_add_string(start, "type", "start");
	json_add_bool(start, "flowControl", true);
	wire_spec_to_json(start, &spec);
	websocket_send_json(owner, start);
	while (websocket_poll_setup(owner, true, &fd), fd.events & POLLOUT)
		if (os_poll(&fd, 1, ms_until(deadline)) == 0)
			return err_set(err, ERR_TIMEOUT, "the sandbox does not take the command");
	return true;
}

bool gateway_terminal(struct request *request, struct err *err)
{
	const struct call *call = call_of(request);
	int64_t rows = 24, columns = 80;
	AUTO(close) int socket = -1;

	if (!query_int(request, "rows", 1, UINT16_MAX, &rows, err) ||
	    !query_int(request, "columns", 1, UINT16_MAX, &columns, err) ||
	    !call_find_sandbox(request, request->segments.items[0], err))
		return false;

	struct websocket *owner = client_websocket(call->client, PROCESS_ROUTE "?noDetail",
						   WIRE_MAX_MESSAGE, &socket, err);
	bool started = owner && start_shell(owner, &call->record, rows, columns, err);

	if (owner)
		websocket_free(owner);
	return started && relay_websocket(request, take_fd(&socket), err);
}
