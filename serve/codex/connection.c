#include "serve/codex/connection.h"

#include <sodium.h>
#include <stdatomic.h>

#include "serve/api/file_uri.h"
#include "serve/api/routes.h"
#include "serve/codex/files.h"
#include "serve/codex/processes.h"
#include "util/clock.h"
#include "util/os.h"
#include "util/text.h"

#define MAX_CONNECTIONS 16
#define HANDSHAKE_MS 10000
#define MESSAGES_PER_TURN 64

enum stage {
	AWAITING_INITIALIZE,
	AWAITING_INITIALIZED,
	READY,
};

struct connection {
	struct websocket *ws;
	const struct lease *lease;
	enum stage stage;
	int64_t handshake_deadline;
	struct codex_processes processes;
	struct codex_files *files;
};

static atomic_bool terminals_allowed;
static atomic_uint connections;

void codex_allow_terminals(void)
{
	terminals_allowed = true;
}

static void add_uri(cJSON *parent, const char *key, const char *path)
{
	AUTO(free) char *uri = file_uri_encode(path);

	json_add_string(parent, key, uri);
}

static cJSON *environment_info(const struct connection *connection)
{
	const struct vm_info *vm = vm_info(connection->lease->vm);
	const char *home = strlist_get_env(vm->env, "HOME");
	cJSON *info = cJSON_CreateObject();
	cJSON *shell = json_add_object(info, "shell");

	json_add_string(shell, "name", strrchr(vm->shell, '/') + 1);
	json_add_string(shell, "path", vm->shell);
	json_add_string(info, "executorVersion", "0.0.0");
	json_add_string(info, "platformOs", "linux");
	add_uri(info, "cwd", vm->default_cwd);
	add_uri(info, "userHomeDir", home && home[0] == '/' ? home : "/");
	add_uri(info, "tempDir", "/tmp");
	add_uri(json_add_array(info, "temporaryDirectories"), NULL, "/tmp");
	json_add_object(info, "capabilities");
	return info;
}

static void initialize(struct connection *connection, const struct rpc_request *request)
{
	struct err err = { 0 };
	struct params params = { request->params, &err };
	unsigned char random[16];

	if (connection->stage != AWAITING_INITIALIZE)
		params_fault(&params, "initialize", "be sent only once");
	params_name(&params, "clientName", CODEX_MAX_NAME);
	if (params_get(&params, "resumeSessionId"))
		params_fault(&params, "resumeSessionId",
			     "be null, since a session ends with its connection");
	if (params.failed) {
		rpc_refuse(connection->ws, request->id, RPC_BAD_PARAMS, &err);
		return;
	}

	cJSON *result = cJSON_CreateObject();

	randombytes_buf(random, sizeof(random));
	json_add_string(result, "sessionId", short_digest(random, sizeof(random)).text);
	json_add(result, "environmentInfo", environment_info(connection));
	rpc_reply(connection->ws, request->id, result);
	connection->stage = AWAITING_INITIALIZED;
}

/* False if there is no such method. */
static bool call_method(struct connection *connection, const struct rpc_request *request)
{
	const char *name;

	if ((name = skip_prefix(request->method, "process/")))
		return codex_processes_call(&connection->processes, name, request);
	if ((name = skip_prefix(request->method, "fs/")))
		return codex_files_call(connection->files, name, request);
	if (streq(request->method, "environment/info")) {
		rpc_reply(connection->ws, request->id, environment_info(connection));
		return true;
	}
	if (!streq(request->method, "environment/status"))
		return false;

	cJSON *result = cJSON_CreateObject();

	json_add_string(result, "status", "ready");
	rpc_reply(connection->ws, request->id, result);
	return true;
}

static void refuse(const struct connection *connection, const cJSON *id, enum rpc_code code,
		   const char *why)
{
	struct err err;

	err_set(&err, ERR_INVALID, "%s", why);
	rpc_refuse(connection->ws, id, code, &err);
}

static void take_request(struct connection *connection, const struct rpc_request *request)
{
	bool is_handshake = streq(request->method, "initialize");

	if (!is_handshake && connection->stage != READY)
		refuse(connection, request->id, RPC_NOT_READY,
		       "send initialize and then initialized first");
	else if (request->params && !cJSON_IsObject(request->params))
		refuse(connection, request->id, RPC_BAD_PARAMS, "params must be an object");
	else if (is_handshake)
		initialize(connection, request);
	else if (!call_method(connection, request))
		refuse(connection, request->id, RPC_UNKNOWN_METHOD, "there is no such method");
}

/* False for a fault that has no request to be reported to. */
static bool take_message(struct connection *connection, const struct websocket_message *raw)
{
	struct err err = { 0 };
	AUTO(cJSON_Delete) cJSON *message = json_parse(raw->data, raw->len, &err);
	struct rpc_request request = { 0 };

	if (!message || !rpc_request_parse(&request, message, &err)) {
		rpc_refuse(connection->ws, request.id, RPC_BAD_REQUEST, &err);
		return request.id != NULL;
	}
	if (request.id)
		take_request(connection, &request);
	else if (streq(request.method, "initialized") && connection->stage == AWAITING_INITIALIZED)
		connection->stage = READY;
	return true;
}

static bool take_messages(struct connection *connection)
{
	struct websocket_message raw;

	for (int i = 0; i < MESSAGES_PER_TURN && !codex_files_full(connection->files); i++) {
		if (!websocket_next(connection->ws, &raw))
			break;
		if (!take_message(connection, &raw))
			return false;
	}
	return true;
}

/* False once the lease is revoked. */
static bool await_work(struct connection *connection)
{
	struct pollfd fds[2 + (1 + CODEX_MAX_JOBS) * PROCESS_POLL_FDS];
	size_t count = 2;

	fds[0] = (struct pollfd){ connection->lease->revoked_fd, POLLIN };

	int64_t client_due =
		websocket_poll_setup(connection->ws, !codex_files_full(connection->files), &fds[1]);
	int64_t files_due = codex_files_poll_setup(connection->files, fds, &count);
	int64_t processes_due = codex_processes_poll_setup(&connection->processes, fds, &count);
	int64_t due = connection->stage == READY ? NO_DEADLINE : connection->handshake_deadline;

	os_poll(fds, count, ms_until(MIN(MIN(due, client_due), MIN(files_due, processes_due))));
	return !fds[0].revents;
}

static enum close_code converse(struct connection *connection)
{
	do {
		if (!take_messages(connection))
			return CLOSE_POLICY;
		if (websocket_ended(connection->ws))
			return CLOSE_NORMAL;
		if (connection->stage != READY && now_ms() >= connection->handshake_deadline)
			return CLOSE_POLICY;
		codex_files_run(connection->files);
		codex_processes_run(&connection->processes);
	} while (await_work(connection));
	return CLOSE_GOING_AWAY;
}

static enum close_code run_connection(struct request *request, struct websocket *ws)
{
	const char *pty = strlist_get_env(&request->query, "pty");
	struct connection connection = {
		.ws = ws,
		.lease = &request->lease,
		.handshake_deadline = now_ms() + HANDSHAKE_MS,
		.processes = { ws, request->lease.vm,
			       terminals_allowed || (pty && streq(pty, "1")) },
		.files = codex_files_new(ws, request->lease.vm),
	};
	enum close_code code = converse(&connection);

	codex_processes_release(&connection.processes);
	codex_files_free(connection.files);
	return code;
}

static void free_slot(struct request *request)
{
	(void)request;
	connections--;
}

bool route_codex(struct request *request, struct err *err)
{
	request->on_end = free_slot;
	if (++connections > MAX_CONNECTIONS)
		return request_refuse(request, 503, err, "%d Codex connections are open already",
				      MAX_CONNECTIONS);
	return reply_websocket(request, run_connection, CODEX_MAX_MESSAGE, err);
}
