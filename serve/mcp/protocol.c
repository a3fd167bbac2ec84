#include "serve/mcp/protocol.h"

#include "util/text.h"

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"
#define BATCH_VERSION "2025-03-26"
#define CACHE_MS 3600000

#define INSTRUCTIONS \
	"These tools act inside a Linux VM, not on the user's machine. The VM sees only the host " \
	"folders and network addresses that the user shared with it. The default working " \
	"directory is the first shared folder, or else /workspace."

#define REACH_INSTRUCTIONS \
	" In a folder of mode rw your writes change the user's files, in cow they stay in the VM " \
	"until the user applies them, and ro is read-only. Unless fullNetwork is true, the VM " \
	"reaches only what `allow` lists. describe_sandbox tells of later changes. At the start: "

enum {
	PARSE_ERROR = -32700,
	INVALID_REQUEST = -32600,
	METHOD_NOT_FOUND = -32601,
	INVALID_PARAMS = -32602,
	UNSUPPORTED_VERSION = -32022,
};

static const char *const session_versions[] = { "2025-11-25", "2025-06-18", BATCH_VERSION,
						"2024-11-05" };

static cJSON *envelope(const struct mcp_message *request)
{
	cJSON *response = cJSON_CreateObject();

	json_add_string(response, "jsonrpc", "2.0");
	if (request->id)
		json_add(response, "id", cJSON_Duplicate(request->id, true));
	return response;
}

/* Returns the error's data. */
static cJSON *refuse(struct mcp_message *message, int code, const char *text)
{
	message->reply = envelope(message);

	cJSON *error = json_add_object(message->reply, "error");

	json_add_int(error, "code", code);
	json_add_string(error, "message", text);

	cJSON *data = json_add_object(error, "data");
	const struct err kind = { code == METHOD_NOT_FOUND ? ERR_NOT_FOUND : ERR_INVALID };

	json_add_string(data, "code", err_code_name(&kind));
	return data;
}

static void add_identity(cJSON *parent, const char *key)
{
	cJSON *identity = json_add_object(parent, key);

	json_add_string(identity, "name", "esq");
	json_add_string(identity, "version", ESQ_VERSION);
}

cJSON *mcp_response(const struct mcp_message *request, cJSON *result)
{
	cJSON *response = envelope(request);

	if (request->stateless) {
		json_add_string(result, "resultType", "complete");
		add_identity(json_add_object(result, "_meta"), META "serverInfo");
	}
	json_add(response, "result", result);
	return response;
}

static cJSON *introduction(const struct mcp_session *session)
{
	AUTO(buf_release) struct buf text = { 0 };
	cJSON *result = cJSON_CreateObject();

	buf_add_str(&text, INSTRUCTIONS);
	if (session->reach) {
		buf_add_str(&text, REACH_INSTRUCTIONS);
		json_print(&text, session->reach);
	}
	json_add_object(json_add_object(result, "capabilities"), "tools");
	json_add_string(result, "instructions", text.data);
	return result;
}

static void reply_cacheable(struct mcp_message *message, cJSON *result)
{
	if (message->stateless) {
		json_add_int(result, "ttlMs", CACHE_MS);
		json_add_string(result, "cacheScope", "private");
	}
	message->reply = mcp_response(message, result);
}

static void initialize(struct mcp_message *message, const cJSON *params,
		       struct mcp_session *session)
{
	const char *wanted = json_string(json_get(params, "protocolVersion"));
	const char *version = session_versions[0];
	cJSON *result = introduction(session);

	for (size_t i = 0; wanted && i < ARRAY_SIZE(session_versions); i++)
		if (streq(wanted, session_versions[i]))
			version = wanted;
	session->initialized = true;
	session->has_batches = streq(version, BATCH_VERSION);
	json_add_string(result, "protocolVersion", version);
	add_identity(result, "serverInfo");
	message->reply = mcp_response(message, result);
}

static void discover(struct mcp_message *message, const struct mcp_session *session)
{
	cJSON *result = introduction(session);

	json_add_strings(result, "supportedVersions", STRINGS(STATELESS_VERSION));
	reply_cacheable(message, result);
}

static void list_tools(struct mcp_message *message, const struct mcp_session *session)
{
	cJSON *result = cJSON_CreateObject();

	tools_describe(json_add_array(result, "tools"), session->has_display);
	reply_cacheable(message, result);
}

static void choose_tool(struct mcp_message *message, const cJSON *params)
{
	const char *name = json_string(json_get(params, "name"));
	const struct tool *tool = name ? tool_find(name) : NULL;
	const cJSON *arguments = json_get(params, "arguments");

	if (!tool) {
		refuse(message, INVALID_PARAMS, "there is no tool of that name; see tools/list");
	} else if (arguments && !cJSON_IsNull(arguments) && !cJSON_IsObject(arguments)) {
		refuse(message, INVALID_PARAMS, "arguments must be an object");
	} else {
		message->tool = tool;
		message->arguments = cJSON_IsObject(arguments) ? arguments : NULL;
	}
}

static bool check_meta(struct mcp_message *message, const cJSON *meta)
{
	const char *version = json_string(json_get(meta, META "protocolVersion"));

	if (version && !streq(version, STATELESS_VERSION)) {
		cJSON *data = refuse(message, UNSUPPORTED_VERSION, "unsupported protocol version");

		json_add_strings(data, "supported", STRINGS(STATELESS_VERSION));
		json_add_string(data, "requested", version);
	} else if (!version || !cJSON_IsObject(json_get(meta, META "clientCapabilities"))) {
		refuse(message, INVALID_PARAMS,
		       "send initialize first, or " META "protocolVersion and " META
		       "clientCapabilities in _meta");
	}
	return !message->reply;
}

static void take_request(struct mcp_message *message, const char *method, const cJSON *params,
			 struct mcp_session *session)
{
	const cJSON *meta = json_get(params, "_meta");
	bool has_version = json_get(meta, META "protocolVersion") != NULL;

	if (streq(method, "initialize")) {
		initialize(message, params, session);
		return;
	}
	if (streq(method, "ping") && !has_version) {
		message->reply = mcp_response(message, cJSON_CreateObject());
		return;
	}
	message->stateless = has_version || !session->initialized;
	if (message->stateless && !check_meta(message, meta))
		return;
	if (streq(method, "server/discover") && message->stateless)
		discover(message, session);
	else if (streq(method, "tools/list"))
		list_tools(message, session);
	else if (streq(method, "tools/call"))
		choose_tool(message, params);
	else
		refuse(message, METHOD_NOT_FOUND, "there is no such method");
}

static void take_value(struct mcp_message *message, struct mcp_session *session)
{
	const cJSON *id = json_get(message->json, "id");
	const cJSON *params = json_get(message->json, "params");
	const char *method = json_string(json_get(message->json, "method"));
	const char *version = json_string(json_get(message->json, "jsonrpc"));

	if (cJSON_IsString(id) || json_int(id, -JSON_MAX_INT, JSON_MAX_INT, &(int64_t){ 0 }))
		message->id = id;

	/* We send no requests, and an answer to an answer could go on for ever. */
	if (!method && (json_get(message->json, "result") || json_get(message->json, "error")))
		return;
	if (!method || !version || !streq(version, "2.0") || id != message->id)
		refuse(message, INVALID_REQUEST,
		       "send one JSON-RPC 2.0 object a line, with a string or an integer as its "
		       "id");
	else if (id)
		take_request(message, method, params, session);
	else if (streq(method, "notifications/cancelled"))
		message->cancelled_id = json_get(params, "requestId");
}

static void take_batch(struct mcp_message *message, const struct mcp_session *session)
{
	int count = cJSON_GetArraySize(message->json);

	if (!session->has_batches)
		refuse(message, INVALID_REQUEST,
		       "only protocol version " BATCH_VERSION
		       " has batches; send one object a line");
	else if (!count || count > MCP_MAX_BATCH)
		refuse(message, INVALID_REQUEST, "a batch must hold 1 to 256 messages");
	else
		message->is_batch = true;
}

struct mcp_message mcp_take_from_batch(struct mcp_message *batch, const struct mcp_session *session)
{
	struct mcp_message message = { cJSON_DetachItemFromArray(batch->json, 0) };
	struct mcp_session scratch = *session;

	take_value(&message, &scratch);
	if (message.reply && streq(text_of(message.json, "method"), "initialize")) {
		cJSON_Delete(message.reply);
		refuse(&message, INVALID_REQUEST, "initialize must not be part of a batch");
	}
	return message;
}

struct mcp_message mcp_read_message(const char *line, size_t len, struct mcp_session *session)
{
	static const char bom[] = "\xef\xbb\xbf";
	struct mcp_message message = { 0 };
	struct err err = { 0 };
	size_t start = len >= strlen(bom) && memcmp(line, bom, strlen(bom)) == 0 ? strlen(bom) : 0;

	if (len > MCP_MAX_MESSAGE) {
		refuse(&message, INVALID_REQUEST, "a message may be 16 MiB at most");
		return message;
	}
	while (start < len && (line[start] == ' ' || line[start] == '\t' || line[start] == '\r'))
		start++;
	if (start == len)
		return message;
	message.json = json_parse(line + start, len - start, &err);
	if (cJSON_IsArray(message.json))
		take_batch(&message, session);
	else if (message.json)
		take_value(&message, session);
	else
		refuse(&message, PARSE_ERROR, err.message);
	return message;
}

void mcp_message_release(struct mcp_message *message)
{
	cJSON_Delete(message->json);
	cJSON_Delete(message->reply);
	*message = (struct mcp_message){ 0 };
}
